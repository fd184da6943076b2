"""A plain document of notes, tables and pictures, as an offline page or as Markdown."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from falsify.report.templates import environment

Table = tuple[list[str], list[list[str]]]
"""A header and rows."""


class Picture(NamedTuple):
    name: str
    """Of the file beside the Markdown that holds it. The page holds it itself."""
    png: bytes
    caption: str


@dataclass(frozen=True)
class Sheet:
    title: str
    notes: Sequence[str] = ()
    tables: Mapping[str, Table] = field(default_factory=dict)
    """By heading. Those without rows are left out."""
    pictures: Sequence[Picture] = ()


def html(sheet: Sheet) -> str:
    template = environment().get_template("sheet.html")
    return template.render(sheet=sheet, encode=lambda png: base64.b64encode(png).decode())


def markdown(sheet: Sheet) -> str:
    parts = [f"# {_text(sheet.title)}", *map(_text, sheet.notes)]
    for heading, (header, rows) in sheet.tables.items():
        if rows:
            first, *lines = (f"| {' | '.join(map(_text, row))} |" for row in (header, *rows))
            rule = "|:--" + "|--:" * (len(header) - 1) + "|"
            parts += [f"## {_text(heading)}", "\n".join([first, rule, *lines])]
    parts += [f"![Chart]({picture.name})\n\n{_text(picture.caption)}" for picture in sheet.pictures]
    return "\n\n".join(parts) + "\n"


def _text(text: str) -> str:
    """An underscore inside a word is no emphasis, and stays as it is."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))

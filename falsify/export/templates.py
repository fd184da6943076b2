"""The pages and XML files of an export. Every value is escaped."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("falsify.export", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["numbers"] = lambda values: " ".join(f"{value:.5f}" for value in values)
    return environment


def filled(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def fill(template: str, path: Path, **values: Any) -> None:
    path.write_text(filled(template, **values), encoding="utf-8")

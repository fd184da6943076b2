"""Pages that work offline, from the templates beside this file. Every value is escaped."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from falsify.report.illustration import Captioned
from falsify.report.tables import Table


def render(template: str, **values: Any) -> str:
    loader = PackageLoader("falsify.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters["with_code"] = _with_code
    return environment.get_template(template).render(values)


def _with_code(text: str) -> Markup:
    """A sentence in which what stands between backticks is set as code. All of it stays text."""
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", str(escape(text))))


def html(
    title: str, notes: Sequence[str], tables: Mapping[str, Table], pictures: Sequence[Captioned] = ()
) -> str:
    """A plain page. The tables are by heading, and those without rows are left out."""
    return render("sheet.html", title=title, notes=notes, tables=tables, pictures=pictures)

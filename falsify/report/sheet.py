"""Pages that work offline, from the templates beside this file. Every value is escaped."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from falsify.report.illustration import Captioned
from falsify.report.tables import Table


def render(template: str, **values: Any) -> str:
    loader = PackageLoader("falsify.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(values)


def html(
    title: str, notes: Sequence[str], tables: Mapping[str, Table], pictures: Sequence[Captioned] = ()
) -> str:
    """A plain page. The tables are by heading, and those without rows are left out."""
    return render("sheet.html", title=title, notes=notes, tables=tables, pictures=pictures)

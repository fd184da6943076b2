"""The pages and XML files of an export, by their paths below the package. Every value is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("falsify", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters["numbers"] = lambda values: " ".join(f"{value:.5f}" for value in values)


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(values)


def render_to(path: Path, template: str, **values: Any) -> None:
    path.write_text(render(template, **values), encoding="utf-8")

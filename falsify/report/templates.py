"""The pages' templates. Every value is escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


@cache
def environment() -> Environment:
    return Environment(
        loader=PackageLoader("falsify.report", "."), autoescape=True, undefined=StrictUndefined
    )

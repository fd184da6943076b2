"""Values in nested dicts, by their paths."""

from collections.abc import Iterator, Mapping
from typing import Any

KeyPath = tuple[str, ...]


def leaves(tree: Mapping[Any, Any]) -> Iterator[tuple[KeyPath, Any]]:
    """An empty dict is a leaf."""
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from (((str(key), *below), leaf) for below, leaf in leaves(value))
        else:
            yield (str(key),), value


def replaced(tree: Mapping[str, Any], values: Mapping[KeyPath, Any]) -> dict[str, Any]:
    """A copy with these values in it."""
    copy = dict(tree)
    for (first, *rest), value in values.items():
        copy[first] = replaced(copy.get(first, {}), {tuple(rest): value}) if rest else value
    return copy

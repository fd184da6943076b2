"""Values in nested dicts, by their paths."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

Tree = dict[Any, Any]
KeyPath = tuple[str, ...]
ABSENT: Any = object()
MISSING = "???"
"""OmegaConf's mark of a setting that needs a value."""


def leaves(tree: Mapping[Any, Any]) -> Iterator[tuple[KeyPath, Any]]:
    """An empty dict is a leaf."""
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from (((str(key), *below), leaf) for below, leaf in leaves(value))
        else:
            yield (str(key),), value


def mapped(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy of nested settings with each text changed."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def merged(below: Any, above: Any) -> Any:
    """Mappings are merged by key. Anything else replaces what was there."""
    if above == MISSING and below is not ABSENT:
        return deepcopy(below)
    if not isinstance(above, dict) or not isinstance(below, dict):
        return deepcopy(above)
    return deepcopy(below) | {key: merged(below.get(key, ABSENT), value) for key, value in above.items()}


def get(tree: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        if isinstance(tree, list) and key.isdecimal() and int(key) < len(tree):
            tree = tree[int(key)]
        elif isinstance(tree, dict) and key in tree:
            tree = tree[key]
        else:
            return ABSENT
    return tree


def put(tree: Any, keys: Sequence[str], value: Any) -> None:
    """`ABSENT` removes the key."""
    first, *rest = keys
    if get(tree, keys) is value:
        return
    place = int(first) if isinstance(tree, list) else first
    if rest:
        inner = get(tree, [first])
        if not isinstance(inner, dict) and get(inner, rest[:1]) is ABSENT:
            tree[place] = {}
        put(tree[place], rest, value)
    elif value is ABSENT:
        del tree[place]
    else:
        tree[place] = deepcopy(value)


def replaced(tree: Mapping[str, Any], values: Mapping[KeyPath, Any]) -> dict[str, Any]:
    """A copy with these values in it."""
    copy = dict(tree)
    for (first, *rest), value in values.items():
        copy[first] = replaced(copy.get(first, {}), {tuple(rest): value}) if rest else value
    return copy

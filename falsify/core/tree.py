"""Settings as nested dicts, before their interpolations are resolved."""

import os
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from falsify.core.environment import escaped, mapped
from falsify.core.section import MISSING

Tree = dict[Any, Any]
Keys = tuple[str, ...]
ABSENT: Any = object()
HERE = "${here}"
"""In a file of settings, a path that starts with this is relative to that file's folder."""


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


def option_name(section: Any) -> Any:
    """A file chooses an option by `system: NAME` or by `system: {name: NAME}`."""
    return section.get("name") if isinstance(section, dict) else section


def anchored(tree: Tree, folder: Path) -> Tree:
    """With the file's folder in place of `${here}`."""

    def anchor(text: str) -> str:
        return (
            os.path.normpath(escaped(str(folder)) + text.removeprefix(HERE))
            if text.startswith(HERE)
            else text
        )

    return dict(mapped(tree, anchor))

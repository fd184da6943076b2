"""`key=value`, `+key=value` and `~key`, applied to the settings of all the files."""

import difflib
from collections.abc import Sequence
from typing import Any

from falsify.config.overrides import Override
from falsify.core.errors import InputError
from falsify.core.nested import ABSENT, MISSING, KeyPath, Tree, get, merged, put
from falsify.core.options import GROUPS
from falsify.core.settings import ORDERED, inputs_section
from falsify.ev.disturbances import Disturbance

_OPEN_SECTIONS = (
    *ORDERED,
    *((group, "params") for group in GROUPS),
    *(("system", key) for key in ("states", "control", "disturbance")),
    *(
        ("system", "requirements"),
        ("system", "kwargs"),
        ("system", "car"),
        ("tune",),
        ("keep",),
        ("signals",),
    ),
    *(("controller", key) for key in ("param_files", "calls", "aliases")),
    ("nominal",),
)
"""Only the user knows the keys in these."""
_OF_AN_INPUT = tuple(Disturbance.model_fields)


def keys_of(
    key: str, tree: Tree, value: Any = None, others: Sequence[str] = (), typed: bool = False
) -> KeyPath:
    """An input's name may hold dots, as in `system.inputs.contact.e`. `others` are the other keys given.

    Brackets are part of a name, as in `u[0]`, if the key was typed or the tree has that name. Others index a list.
    """
    parts, named = tuple(key.split(".")), key[: key.rfind("]") + 1].split(".", 2)
    if not typed and get(tree, tuple(named)) is ABSENT:
        parts = tuple(key.replace("[", ".").replace("]", "").split("."))
    section = inputs_section(parts)
    rest = parts[len(section) :]
    if not section or len(rest) < 2 or get(tree, (*section, ".".join(rest))) is not ABSENT:
        return (*section, ".".join(rest)) if section and rest else parts
    name, last = ".".join(rest[:-1]), rest[-1]
    whole = isinstance(value, dict) or (isinstance(value, list) and last not in ("choices", "weights", "of"))
    for cut in range(0 if whole else len(rest) - 1, 0, -1):
        inner = (*section, ".".join(rest[:cut]), *rest[cut:])
        if get(tree, inner) is not ABSENT:
            return inner
    drawn = get(tree, (*section, name, "distribution")) is not ABSENT
    drawn |= ".".join((*section, name, "distribution")) in others
    if not whole and (drawn or last in _OF_AN_INPUT):
        return (*section, name, last)
    return (*section, ".".join(rest))


def apply(tree: Tree, overrides: Sequence[Override], defaults: Tree, built_in: Tree) -> list[KeyPath]:
    """Returns the keys that were set. `defaults` are the options' settings, without those of `config=FILE`."""
    names, done = [override.key for override in overrides], list[KeyPath]()
    for override in overrides:
        key, value = override.key, override.value
        keys = keys_of(key, tree, value, names, typed=bool(override.typed))
        if override.prefix == "~":
            _delete(tree, keys, value, built_in)
        else:
            if not override.prefix:
                _require_known(tree, keys)
            _make_room(tree, keys)
            if value is None and keys[:-1] == ("system", "requirements") and get(tree, keys) is ABSENT:
                raise InputError(f"{key}=null removes nothing: there is no requirement '{keys[-1]}'.")
            # A mapping replaces the file's, and adds to the options'.
            below = get(tree if key in GROUPS or keys in done or override.prefix == "+" else defaults, keys)
            put(tree, keys, merged(below, value))
        done += [(key, str(name)) for name in value] if key in GROUPS and isinstance(value, dict) else [keys]
    return done


def _is_open(keys: KeyPath) -> bool:
    return any(keys[: len(section)] == section != keys for section in _OPEN_SECTIONS)


def _delete(tree: Tree, keys: KeyPath, value: Any, built_in: Tree) -> None:
    """A setting of falsify's own returns to its default."""
    key, present = ".".join(keys), get(tree, keys)
    if present is ABSENT:
        raise InputError(f"~{key} has nothing to remove: no file sets {key}.")
    if value is not None and value != present:
        raise InputError(f"~{key}={value} removes nothing, since {key} is {present!r}.")
    put(tree, keys, ABSENT if _is_open(keys) else get(built_in, keys))


def _make_room(tree: Tree, keys: KeyPath) -> None:
    for depth in range(1, len(keys)):
        above = get(tree, keys[:depth])
        is_empty = above in (ABSENT, None, MISSING)
        if is_empty or isinstance(above, dict) or get(above, [keys[depth]]) is not ABSENT:
            continue
        if keys[: depth - 1] in ORDERED and isinstance(above, list) and len(above) == 2:
            put(tree, keys[:depth], {"low": above[0], "high": above[1]})
            continue
        parent = ".".join(keys[:depth])
        raise InputError(
            f"{'.'.join(keys)} would drop {parent}={above!r}. "
            f"Write that as `name: value` pairs, or give the whole of {parent} here."
        )


def _require_known(tree: Tree, keys: KeyPath) -> None:
    if _is_open(keys) or get(tree, keys) is not ABSENT:
        return
    section, where = tree, "The top level"
    *parents, name = keys
    for part in parents:
        if not isinstance(section.get(part), dict):
            name = part
            break
        section = section[part]
        where = f"{part}={section['name']}" if "name" in section else part
    known = [str(item) for item in section if item not in ("hydra", "name")]
    close = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean '{close[0]}'?" if close and close[0] != name else ""
    if not hint and where.endswith("=custom"):
        hint = f" To pass it to your class, write {keys[0]}.params.{name}."
    raise InputError(
        f"Unknown key '{'.'.join(keys)}'.{hint} {where} has: {', '.join(known) or 'no settings'}."
    )

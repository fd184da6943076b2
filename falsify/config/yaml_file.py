"""Reading the user's YAML, and refusing what YAML would silently drop or change."""

import io
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from falsify.core.environment import escaped
from falsify.core.errors import InputError
from falsify.core.nested import Tree, mapped
from falsify.core.settings import HERE

_STANDARD = "tag:yaml.org,2002:"
_NAMED = {"requirements", "inputs", "signals", "kwargs", "params"}
"""The keys below these are the user's own names."""
_FREE_TEXT = {"inputs", "kwargs", "params", "command"}
_UNSPACED = re.compile(r"#[^\s#]")
_NO_COMMENT = re.compile(r"#(\d|[0-9a-fA-F]{6}\b)")
"""A number or a colour. A word after `#` is an ordinary comment."""
_NO_VALUE = (yaml.KeyToken, yaml.BlockEndToken, yaml.FlowEntryToken, yaml.FlowMappingEndToken)
"""After an anchor, these show that it was all of the value."""
_QUOTE = "Put the whole value in quotes"


def read_yaml(path: Path) -> Tree:
    """With the file's folder in place of `${here}`, and other interpolations as they are written."""
    try:
        content = _content(path.read_text(encoding="utf-8-sig"), path)
    except (OSError, UnicodeError, yaml.YAMLError, OmegaConfBaseException, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines, not a list.")
    folder = escaped(str(path.resolve().parent))

    def anchored(text: str) -> str:
        return os.path.normpath(folder + text.removeprefix(HERE)) if text.startswith(HERE) else text

    return dict(mapped(content, anchored))


@lru_cache(maxsize=32)
def _content(text: str, path: Path) -> Any:
    """A command reads its file several times, and a sweep for each job."""
    if found := next(_problems(text), None):
        mark, problem = found
        raise InputError(f"{path}, line {mark.line + 1}: {problem}")
    stream = io.StringIO(text)
    stream.name = str(path)  # For YAML's messages.
    return OmegaConf.to_container(OmegaConf.load(stream))


def _problems(text: str) -> Iterator[tuple[Any, str]]:
    """Tags and anchors come first. Only tokens show them, and do so even where the rest would not parse."""
    anchors, aliases, before = [], set(), None
    for token in yaml.scan(text, yaml.SafeLoader):
        if isinstance(token, yaml.TagToken) and not _is_standard(*token.value):
            yield token.start_mark, f"YAML drops a leading `!` as a tag. {_QUOTE}, or write `not`."
        elif isinstance(token, yaml.AliasToken):
            aliases.add(token.value)
        elif isinstance(before, yaml.AnchorToken) and isinstance(token, _NO_VALUE):
            anchors.append(before)
        before = token
    for anchor in anchors:
        if anchor.value not in aliases:
            yield anchor.start_mark, f"YAML drops `&{anchor.value}` as an anchor. {_QUOTE}, or remove it."
    yield from _changes(yaml.compose(text, yaml.SafeLoader), (), text, set())


def _is_standard(handle: str | None, suffix: str) -> bool:
    """Such as `!!str`. `!!crashed` is a double negation."""
    known = _STANDARD + suffix in yaml.SafeLoader.yaml_constructors or suffix.startswith("python/")
    return handle == "!!" and known


def _changes(node: Any, path: tuple[str, ...], text: str, seen: set[int]) -> Iterator[tuple[Any, str]]:
    if id(node) in seen:  # An alias.
        return
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _changes(item, path, text, seen)
    elif isinstance(node, yaml.MappingNode):
        names = set()
        for key, value in node.value:
            name = str(key.value)
            if name in names and key.tag != f"{_STANDARD}merge":
                yield key.start_mark, f"`{name}` is there twice, and one would be dropped. Keep one."
            if key.tag == f"{_STANDARD}bool" and name.lower() not in ("true", "false"):
                yield key.start_mark, f"YAML takes the name `{name}` for true or false. Put it in quotes."
            has_colon = ":" in text[key.end_mark.index : value.end_mark.index]
            if node.flow_style and value.value == "" and not has_colon:
                yield key.start_mark, f"In braces, a value ends at a comma, which leaves `{name}`. {_QUOTE}."
            names.add(name)
            yield from _changes(value, (*path, name), text, seen)
    elif isinstance(node, yaml.ScalarNode) and not node.style and (problem := _misread(node, path, text)):
        yield node.start_mark, f"{'.'.join(path)}: {problem}"


def _misread(node: yaml.ScalarNode, path: tuple[str, ...], text: str) -> str | None:
    """Of a value without quotes."""
    kind, value, digits = node.tag.removeprefix(_STANDARD), node.value, node.value.lstrip("+-")
    after = text[node.end_mark.index :].partition("\n")[0].lstrip()
    named = bool(_NAMED & set(path[:-1]))
    free = bool(_FREE_TEXT & set(path)) and (kind == "str" or (named and not value))
    if free and (_NO_COMMENT if value else _UNSPACED).match(after):
        return f"YAML drops all from ` #` on. {_QUOTE} or, if that is a comment, put a space after `#`."
    if not value and path[-2:-1] == ("requirements",):
        return "it has no formula. Give it one or, to remove the requirement, write null."
    if kind in ("int", "float") and ":" in value:
        return f"YAML reads {value} as a number in base 60. Write a range as [low, high], and text in quotes."
    if kind == "int" and digits.startswith("0") and digits.isdecimal() and int(digits) > 7:
        return f"YAML reads {value} as an octal number. Drop the leading zero, or put it in quotes."
    is_input = path[-1:] == ("choices",) or path[-2:-1] == ("inputs",)
    if kind == "bool" and is_input and value.lower() not in ("true", "false"):
        return f"YAML takes {value} for true or false. Write that, or put the word in quotes."
    return None

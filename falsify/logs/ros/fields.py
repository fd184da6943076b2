"""A signal's place in a bag: a topic, and a path through its messages such as `pose.position.x` or `ranges[min]`."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from rosbags.interfaces import Nodetype

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.logs.log import listed

_STEP = re.compile(r"(\w+)(?:\[(-?\d+|min|max)\])?")
_EXTREMES = {"min": np.min, "max": np.max}
_DTYPES = {"string": str, "wstring": str, "float32": np.float32}
"""All else is read as a double. A float32 stays one, so that it is compared at its own precision."""


class Field(NamedTuple):
    steps: list[tuple[str, str | None]]
    """Each attribute, with its index if it is an array."""
    dtype: Any

    def of(self, message: Any) -> Any:
        """None if an array is too short."""
        for name, index in self.steps:
            message = getattr(message, name)
            if index is None:
                continue
            if not len(message) or not (index in _EXTREMES or -len(message) <= int(index) < len(message)):
                return None
            message = _EXTREMES[index](message) if index in _EXTREMES else message[int(index)]
        return message

    def array(self, values: list[Any]) -> tuple[Array, Array]:
        """The values, and which of them are unknown."""
        if self.dtype is str:
            return np.array([value or "" for value in values], dtype=str), np.array(
                [v is None for v in values], bool
            )
        numbers = np.array(values, dtype=self.dtype)
        return numbers, ~np.isfinite(numbers)


def split_topic(name: str, source: str, topics: Collection[str]) -> tuple[str, str]:
    """The longest topic that the source begins with, and the rest. Dots and slashes are alike."""
    wanted = f"{_dotted(source)}."
    fitting = [topic for topic in topics if wanted.startswith(f"{_dotted(topic)}.")]
    if not fitting:
        raise InputError(
            f"There is no topic for '{source}', only: {listed(sorted(topics))}. "
            f"Name one with signals.{name}=/TOPIC/FIELD."
        )
    topic = max(fitting, key=len)
    return topic, wanted[len(_dotted(topic)) + 1 : -1]


def _dotted(path: str) -> str:
    return path.strip("/").replace("/", ".")


def find_field(path: str, message_type: str, definitions: Mapping[str, Any]) -> Field:
    """`definitions` are the `fielddefs` of a rosbags type store. With no path, it is `data`, as in std_msgs."""
    steps: list[tuple[str, str | None]] = []
    kind: Any = Nodetype.NAME
    detail: Any = message_type
    for word in (path or "data").split("."):
        fields = dict(definitions[detail][1]) if kind == Nodetype.NAME else {}
        if not (step := _STEP.fullmatch(word)) or step[1] not in fields:
            within = f"{detail} has no field '{word}', only: {listed(fields)}."
            raise InputError(
                within if fields else f"'{steps[-1][0]}' is one value, and has no field '{word}'."
            )
        kind, detail = fields[step[1]]
        if (kind in (Nodetype.ARRAY, Nodetype.SEQUENCE)) != (step[2] is not None):
            advice = (
                "is no array." if step[2] else f"is an array. Write {word}[0], {word}[min] or {word}[max]."
            )
            raise InputError(f"'{step[1]}' {advice}")
        if step[2]:
            kind, detail = detail[0]
        if step[2] in _EXTREMES and (kind != Nodetype.BASE or _DTYPES.get(detail[0]) is str):
            raise InputError(f"'{step[1]}' holds no numbers, so it has no {step[2]}.")
        steps.append((step[1], step[2]))
    if kind != Nodetype.BASE:
        raise InputError(
            f"'{path}' is a {detail}. Add one of its fields: {listed(dict(definitions[detail][1]))}."
        )
    return Field(steps, _DTYPES.get(detail[0], float))

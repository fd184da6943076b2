"""A log that is a ROS bag or an MCAP file, read with `rosbags`. Its time counts from its start."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.logs.log import Log, Series
from falsify.logs.ros.fields import Field, find_field, split_topic
from falsify.logs.ros.storage import Bag, open_bag
from falsify.logs.ros.types import MessageTypes
from falsify.logs.settings import CheckOptions

DISCOVERY = 1.0
"""A recorder finds its topics one by one, and may take this long [s]."""
_NANOSECONDS = 10**9
_LONGEST_CAUSE = 200


@dataclass
class _Topic:
    """What is gathered of one."""

    types: Any
    """A type store of `rosbags`."""
    fields: dict[str, Field] = field(default_factory=dict)
    values: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    received: list[int] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)


class BagReader:
    def __init__(self, sources: Mapping[str, str], options: CheckOptions) -> None:
        """`sources` has the topic and field of each signal."""
        self._sources = {name: source for name, source in sources.items() if name != "time"}
        self._by_header = options.stamps == "header"
        self._types = MessageTypes(options.message_types)

    def read(self, path: Path) -> Log:
        try:
            with open_bag(path) as bag:
                return self._read(bag)
        except InputError:
            raise
        except Exception as error:  # Damage raises almost anything: from SQLite, zstd, struct or YAML.
            cause = " ".join(str(error).split())[:_LONGEST_CAUSE].rstrip(".") or type(error).__name__
            raise InputError(f"The bag is damaged, cut short or not of ROS messages: {cause}.") from error

    def _read(self, bag: Bag) -> Log:
        topics, missing = self._locate(bag)
        damage = self._gather(bag, topics) or bag.damage
        start, end = _span([topic for topic in topics.values() if topic.stamps], *bag.span)
        signals = {}
        for title, topic in topics.items():
            if (count := len(topic.stamps)) < bag.counts[title] and not damage:
                damage = f"The bag should hold {bag.counts[title]:,} messages of {title}, but has {count:,}."
            time = (np.array(topic.stamps, dtype=np.int64) - start) / _NANOSECONDS
            if len(back := np.flatnonzero(time[1:] < time[:-1])):
                damage = f"The time of {title} goes back from {time[back[0]]:g} to {time[back[0] + 1]:g}."
                time = time[: back[0] + 1]
            if self._by_header and count > 1 and not any(topic.stamps):
                raise InputError(f"The headers of {title} are not stamped. Use stamps=receive.")
            for name, each in topic.fields.items():
                signals[name] = _series(
                    self._sources[name], time, *each.array(topic.values[name][: len(time)])
                )
        return Log(signals, missing, 0.0, (end - start) / _NANOSECONDS, damage, DISCOVERY)

    def _gather(self, bag: Bag, topics: Mapping[str, _Topic]) -> str:
        """Returns why it stopped before the end, if it did."""
        for connection, received, data in bag.messages(topics):
            topic = topics[connection.topic]
            decode = topic.types.deserialize_ros1 if bag.is_ros1 else topic.types.deserialize_cdr
            try:
                message = decode(data, connection.msgtype)
            except SerdeError:
                return (
                    f"A message of {connection.topic} is damaged, or its {connection.msgtype} is of another "
                    "release. If so, give the folder of its .msg file as message_types=DIR."
                )
            topic.received.append(received)
            stamp = message.header.stamp if self._by_header else None
            topic.stamps.append(stamp.sec * _NANOSECONDS + stamp.nanosec if stamp else received)
            for name, each in topic.fields.items():
                topic.values[name].append(each.of(message))
        return ""

    def _locate(self, bag: Bag) -> tuple[dict[str, _Topic], dict[str, str]]:
        topics, missing, known = dict[str, _Topic](), {}, bag.topics()
        for name, source in self._sources.items():
            try:
                title, path = split_topic(name, source, known)
                kind = known[title][0].msgtype
                if any(connection.msgtype != kind for connection in known[title]):
                    raise InputError(f"{title} has messages of several types.")
                types = self._types.of(known[title][0])
                if self._by_header and "header" not in dict(types.fielddefs[kind][1]):
                    raise InputError(
                        f"{title} has no header, and clocks cannot be mixed. Use stamps=receive."
                    )
                found = find_field(path, kind, types.fielddefs)
                topics.setdefault(title, _Topic(types)).fields[name] = found
            except InputError as error:
                missing[name] = f"Signal '{name}': {error}"
        return topics, missing


def _series(source: str, time: Array, values: Array, unknown: Array) -> Series:
    fault = f"{source} has no finite value at time {time[np.argmax(unknown)]:g}." if unknown.any() else ""
    return Series(time, values, unknown, source, fault)


def _span(topics: Sequence[_Topic], start: int, end: int) -> tuple[int, int]:
    """When the recording began and ended, on the clock of these topics' stamps.

    Headers may follow another clock, so the earliest and the latest message tell how far it is off.
    """
    if not topics:
        return start, end
    before = min(topic.received[0] for topic in topics) - start
    after = end - max(topic.received[-1] for topic in topics)
    firsts, lasts = [topic.stamps[0] for topic in topics], [max(topic.stamps) for topic in topics]
    return min(firsts) - max(before, 0), max(lasts) + max(after, 0)

"""A log that is a ROS bag or an MCAP file, read with `rosbags`. Its time counts from its start."""

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.logs.discovery import METADATA, bag_files
from falsify.logs.fields import Field, find_field, split_topic
from falsify.logs.log import Log, Series
from falsify.logs.settings import CheckOptions

DISCOVERY = 1.0
"""A recorder finds its topics one by one, and may take this long [s]."""
_NANOSECONDS = 10**9
_SQLITE_HEADER = struct.Struct(">16xH10xI")
"""The size of a page and their number. The size 1 stands for 65,536."""


@dataclass
class _Topic:
    """What is gathered of one."""

    fields: dict[str, Field] = field(default_factory=dict)
    values: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    received: list[int] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)


class BagReader:
    def __init__(self, sources: Mapping[str, str], options: CheckOptions) -> None:
        """`sources` has the topic and field of each signal."""
        try:
            from rosbags.typesys import Stores, get_typestore
        except ImportError as error:
            raise InputError("Reading a bag needs the extra: pip install 'falsify-autonomy[ros]'") from error
        self._sources = {name: source for name, source in sources.items() if name != "time"}
        self._by_header = options.stamps == "header"
        # Bags have held their types since the release after Humble.
        self._types = get_typestore(Stores.EMPTY)
        self._types.register(get_typestore(Stores.ROS2_HUMBLE).fielddefs | _own_types(options.message_types))

    def read(self, path: Path) -> Log:
        from rosbags.highlevel import AnyReader

        files = bag_files(path) if path.is_dir() else [path]
        closed = not path.is_dir() or (path / METADATA).is_file()
        try:
            damage = _unfinished(path, files)
            with AnyReader([path] if closed else files, default_typestore=self._types) as bag:
                log = self._read(bag)
        except InputError:
            raise
        except Exception as error:  # Damage raises almost anything: from SQLite, zstd, struct or YAML.
            cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            raise InputError(f"The bag is damaged, cut short or not of ROS messages: {cause}.") from error
        return log._replace(damage=damage or log.damage)

    def _read(self, bag: Any) -> Log:
        if not bag.message_count:
            raise InputError("The bag has no messages.")
        topics, missing = self._locate(bag)
        connections = [connection for connection in bag.connections if connection.topic in topics]
        for connection, received, data in bag.messages(connections) if connections else ():
            topic, message = topics[connection.topic], bag.deserialize(data, connection.msgtype)
            topic.received.append(received)
            stamp = message.header.stamp if self._by_header else None
            topic.stamps.append(stamp.sec * _NANOSECONDS + stamp.nanosec if stamp else received)
            for name, each in topic.fields.items():
                topic.values[name].append(each.of(message))
        start, end = _span(
            [topic for topic in topics.values() if topic.stamps], bag.start_time, bag.end_time - 1
        )
        signals, damage, stated = {}, "", bag.topics
        for title, topic in topics.items():
            if (count := len(topic.stamps)) < stated[title].msgcount:
                damage = (
                    f"The bag should hold {stated[title].msgcount:,} messages of {title}, but has {count:,}."
                )
            time = (np.array(topic.stamps, dtype=np.int64) - start) / _NANOSECONDS
            if len(back := np.flatnonzero(time[1:] < time[:-1])):
                damage = f"The time of {title} goes back from {time[back[0]]:g} to {time[back[0] + 1]:g}."
                time = time[: back[0] + 1]
            for name, each in topic.fields.items():
                signals[name] = _series(
                    self._sources[name], time, *each.array(topic.values[name][: len(time)])
                )
        return Log(signals, missing, 0.0, (end - start) / _NANOSECONDS, damage, DISCOVERY)

    def _locate(self, bag: Any) -> tuple[dict[str, _Topic], dict[str, str]]:
        topics, missing = defaultdict[str, _Topic](_Topic), {}
        known, definitions = bag.topics, bag.typestore.fielddefs
        for name, source in self._sources.items():
            try:
                title, path = split_topic(name, source, known)
                if (kind := known[title].msgtype) is None:
                    raise InputError(f"{title} has messages of several types.")
                if kind not in definitions:
                    raise InputError(
                        f"The bag does not define {kind}. Give the folder of its .msg file as message_types=DIR."
                    )
                if self._by_header and "header" not in dict(definitions[kind][1]):
                    raise InputError(
                        f"{title} has no header, and clocks cannot be mixed. Use stamps=receive."
                    )
                found = find_field(path, kind, definitions)
                topics[title].fields[name] = found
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


def _unfinished(path: Path, files: Sequence[Path]) -> str:
    """The signs of a lost end that `rosbags` passes over."""
    if path.is_dir():
        if not (path / METADATA).is_file():
            return (
                f"The bag has no {METADATA}, so its recorder did not finish. `ros2 bag reindex` writes one."
            )
        metadata = (path / METADATA).read_text(encoding="utf-8")
        for file in files:
            if file.name not in metadata:
                return f"{file.name} lies in the bag, but is not listed in its {METADATA}."
    for file in (file for file in files if file.suffix == ".db3"):
        journal = file.with_name(f"{file.name}-wal")
        if journal.is_file() and journal.stat().st_size:
            return f"The last messages are still in {journal.name}, so the recorder did not finish."
        with file.open("rb") as content:
            size, pages = _SQLITE_HEADER.unpack(content.read(_SQLITE_HEADER.size).ljust(_SQLITE_HEADER.size))
        if file.stat().st_size < (1 << 16 if size == 1 else size) * pages:
            return f"{file.name} is cut short."
    return ""


def _own_types(folders: Sequence[Path]) -> dict[str, Any]:
    """From the files PACKAGE/msg/NAME.msg below these folders."""
    from rosbags.typesys import TypesysError, get_types_from_msg

    types: dict[str, Any] = {}
    for folder in folders:
        if not (files := sorted(folder.resolve().rglob("*.msg"))):
            raise InputError(f"message_types={folder} holds no file PACKAGE/msg/NAME.msg.")
        for file in files:
            try:
                name = f"{file.parent.parent.name}/msg/{file.stem}"
                types |= get_types_from_msg(file.read_text(encoding="utf-8"), name)
            except (OSError, UnicodeError, TypesysError) as error:
                raise InputError(
                    f"message_types: {file} is no message definition that can be read."
                ) from error
    return types

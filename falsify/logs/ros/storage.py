"""The files of a bag as one stream of messages, with the signs of a lost end that `rosbags` passes over."""

import heapq
import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import yaml
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection

from falsify.core.errors import InputError
from falsify.logs.discovery import METADATA, bag_files

_SQLITE_HEADER = struct.Struct(">16xH10xI")
"""The size of a page and their number. The size 1 stands for 65,536."""


class Bag(NamedTuple):
    readers: Sequence[Any]
    is_ros1: bool
    counts: Counter[str]
    """How many messages each topic is said to have."""
    span: tuple[int, int]
    """When the first and the last message were received [ns]."""
    damage: str

    def topics(self) -> dict[str, list[Connection]]:
        topics = defaultdict(list)
        for connection in (connection for reader in self.readers for connection in reader.connections):
            topics[connection.topic].append(connection)
        return topics

    def messages(self, topics: Collection[str]) -> Iterator[tuple[Connection, int, bytes]]:
        """In the order in which they were received."""
        chosen = (
            (reader, [each for each in reader.connections if each.topic in topics]) for reader in self.readers
        )
        streams = (reader.messages(connections) for reader, connections in chosen if connections)
        return heapq.merge(*streams, key=lambda message: message[1])


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """A folder's files are opened one by one, since its own reader drops a topic whose QoS is noted differently."""
    files, stated, damage, compressed = [path], Counter[str](), "", False
    if path.is_dir():
        files = bag_files(path)
        damage = f"The bag has no {METADATA}, so its recorder did not finish. `ros2 bag reindex` writes one."
        if (path / METADATA).is_file():
            metadata = yaml.safe_load((path / METADATA).read_bytes())["rosbag2_bagfile_information"]
            damage = _unlisted(files, metadata["relative_file_paths"])
            compressed = metadata.get("compression_mode", "").lower() not in ("", "none")
            for topic in metadata["topics_with_message_count"]:
                stated[topic["topic_metadata"]["name"]] += topic["message_count"]
    damage = next(filter(None, [damage, *(_unfinished(file) for file in files if file.suffix == ".db3")]), "")
    is_ros1 = path.is_file() and path.suffix.lower() == ".bag"
    reader: Any = rosbag1.Reader if is_ros1 else rosbag2.Reader
    with ExitStack() as stack:
        readers = [stack.enter_context(reader(part)) for part in ([path] if compressed else files)]
        if not (filled := [each for each in readers if each.message_count]):
            raise InputError(damage or "The bag has no messages.")
        held = Counter[str]()
        for connection in (connection for each in readers for connection in each.connections):
            held[connection.topic] += connection.msgcount
        span = min(each.start_time for each in filled), max(each.end_time for each in filled) - 1
        yield Bag(readers, is_ros1, stated | held, span, damage)


def _unlisted(files: Sequence[Path], paths: Sequence[str]) -> str:
    """Without one of its parts, not even the bag's start is known."""
    listed, present = {PurePath(path).name for path in paths}, {file.name for file in files}
    if lost := listed - present:
        raise InputError(f"The bag's file {min(lost)} is missing.")
    more = present - listed
    return f"{min(more)} lies in the bag, but is not listed in its {METADATA}." if more else ""


def _unfinished(database: Path) -> str:
    journal = database.with_name(f"{database.name}-wal")
    if journal.is_file() and journal.stat().st_size:
        return f"The last messages are still in {journal.name}, so the recorder did not finish."
    with database.open("rb") as file:
        size, pages = _SQLITE_HEADER.unpack(file.read(_SQLITE_HEADER.size).ljust(_SQLITE_HEADER.size))
    whole = database.stat().st_size >= (1 << 16 if size == 1 else size) * pages
    return "" if whole else f"{database.name} is cut short."

"""The message types of the topics that are read.

`rosbags.highlevel.AnyReader` would refuse a whole bag over one type that it cannot parse, such as a service event.
"""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore

from falsify.core.errors import InputError

_NEXT_IDL_FILE = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)


class MessageTypes:
    def __init__(self, folders: Sequence[Path]) -> None:
        """Below `folders` lie the user's files PACKAGE/msg/NAME.msg."""
        self._own = {name: fields for folder in folders for name, fields in _read_folder(folder).items()}

    def of(self, connection: Connection) -> Any:
        """A type store that can decode its messages."""
        kind, definition = connection.msgtype, connection.msgdef
        if definition.format != MessageDefinitionFormat.NONE and definition.data:
            return _defined(kind, definition.format, definition.data)
        if kind not in self._usual.fielddefs:
            raise InputError(
                f"The bag does not define {kind}. Give the folder of its .msg file as message_types=DIR."
            )
        return self._usual

    @cached_property
    def _usual(self) -> Any:
        """Bags have held their types since the release after Humble."""
        return _store(get_typestore(Stores.ROS2_HUMBLE).fielddefs | self._own)


@lru_cache(maxsize=256)  # A store compiles its decoders, and the next bag will have the same types.
def _defined(kind: str, language: MessageDefinitionFormat, text: str) -> Any:
    try:
        if language == MessageDefinitionFormat.MSG:
            return _store(get_types_from_msg(text, kind))
        files = filter(str.strip, _NEXT_IDL_FILE.split(text))
        return _store({name: fields for file in files for name, fields in get_types_from_idl(file).items()})
    except TypesysError as error:
        raise InputError(f"The bag's definition of {kind} cannot be read.") from error


def _store(types: dict[str, Any]) -> Any:
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    return store


def _read_folder(folder: Path) -> dict[str, Any]:
    if not (files := sorted(folder.resolve().rglob("*.msg"))):
        raise InputError(f"message_types={folder} holds no file PACKAGE/msg/NAME.msg.")
    types: dict[str, Any] = {}
    for file in files:
        try:
            types |= get_types_from_msg(
                file.read_text(encoding="utf-8"), f"{file.parent.parent.name}/msg/{file.stem}"
            )
        except (OSError, UnicodeError, TypesysError) as error:
            raise InputError(f"message_types: {file} is no message definition that can be read.") from error
    return types

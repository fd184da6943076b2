"""Reading an .fmu file, and refusing one that cannot run here."""

import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import fmpy

from falsify.core.errors import InputError

MAX_UNPACKED = 16 << 30


def describe(path: Path) -> Any:
    """FMPy's model description."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED >> 30} GB")
            description = fmpy.read_model_description(path, validate=False)
            if description.fmiVersion.startswith("3"):
                _add_unsigned_limits(description, archive.read("modelDescription.xml"))
        platforms = fmpy.supported_platforms(path)
    except Exception as error:  # FMPy raises plain exceptions
        raise InputError(f"Cannot read system.path={path} as an FMU: {error}") from error
    if description.fmiVersion == "1.0":
        raise InputError(f"{path} follows FMI 1. Export it for FMI 2 or 3.")
    if description.coSimulation is None and description.modelExchange is None:
        raise InputError(f"{path} must be exported for co-simulation or for model exchange.")
    if fmpy.platform not in platforms:
        raise InputError(
            f"{path} has no binary for {fmpy.platform}, only: {', '.join(platforms) or 'none'}. "
            "Export it for this platform or, if it has C code, run `fmpy compile` on it."
        )
    return description


def _add_unsigned_limits(description: Any, xml: bytes) -> None:
    """FMPy leaves them out, and the sizes of arrays are unsigned."""
    nodes = {
        int(x.attrib["valueReference"]): x for x in ElementTree.fromstring(xml).iterfind("ModelVariables/*")
    }
    for variable in description.modelVariables:
        if variable.type.startswith("UInt"):
            node = nodes[variable.valueReference]
            variable.min, variable.max = node.get("min"), node.get("max")


def unpack(path: Path, folder: str) -> None:
    try:
        fmpy.extract(path, folder)
    except Exception as error:
        raise InputError(f"Cannot unpack system.path={path}: {error}") from error

"""What a comparison reads of a run. Only data is read, so a stranger's folder runs no code."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.store.discovery import Discovery
from falsify.store.origin import FILES
from falsify.store.run_folder import FORMAT, RunFolder

_Figure = Annotated[float, Field(allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=0, le=2**53)]


class _Seconds(BaseModel):
    search: _Figure


class _Summary(BaseModel):
    stopped: str
    simulations: _Count
    failures: _Count
    errors: _Count
    failure_rate: _Figure
    distinct_failures: _Count | None
    first_failure: _Count | None
    mean_cost: _Figure | None
    max_cost: _Figure | None
    dispersion: _Figure | None
    probability: _Figure | None = None
    seconds: _Seconds


@dataclass(frozen=True)
class Record:
    path: Path
    settings: dict[str, str]
    """As text, by dotted key, without those that are null. A file is known by its name and its content."""
    figures: dict[str, float | None]
    discovery: Discovery | None


def read_record(path: Path) -> Record:
    """Raises `InputError` for a run that is damaged or unfinished."""
    folder = RunFolder(path)
    unfinished = InputError(f"{path} is unfinished.")
    if not (content := folder.read_json("summary.json")):
        raise unfinished
    if content.get("format") != FORMAT:
        raise InputError(f"{path} has format {content.get('format')!r}; this version reads format {FORMAT}.")
    estimate = folder.read_json("estimate.json")
    try:
        summary = _Summary.model_validate(content | {"probability": (estimate or {}).get("probability")})
    except ValidationError as error:
        raise InputError(
            f"{path / 'summary.json'} is damaged: see '{error.errors()[0]['loc'][0]}'."
        ) from error
    if summary.stopped in ("running", "interrupted") or (summary.distinct_failures is None and not estimate):
        raise unfinished
    figures = summary.model_dump(exclude={"stopped"}) | {"seconds": summary.seconds.search}
    config = folder.read_config()
    if estimate:  # Its draws are weighted, so only the probability means anything.
        config["sampler"] = {"name": "estimate"}
        figures |= dict.fromkeys(("failure_rate", "first_failure", "mean_cost"))
    settings = {".".join(key): _text(value) for key, value in leaves(config) if value not in (None, {})}
    for key, digest in (folder.read_json(FILES) or {}).items():
        if text := settings.get(key):
            settings[key] = f"{text if text[0] == '[' else PurePosixPath(text).name}@{str(digest)[:8]}"
        elif key.endswith(".imports") or key.rpartition(".")[0] in settings:
            settings[key] = str(digest)[:8]
    return Record(path, settings, figures, None if estimate else Discovery.read(folder))


def same_results(first: Record, second: Record) -> bool:
    """Of two runs with the same settings and seed, as far as both went. They differ if the system changed."""
    a, b = (RunFolder(record.path).read_evaluations().cost for record in (first, second))
    return bool(np.allclose(a[: len(b)], b[: len(a)], rtol=1e-6, atol=0, equal_nan=True))


def _text(value: Any) -> str:
    return (
        value
        if isinstance(value, str)
        else json.dumps(value, separators=(",", ":"), default=str, skipkeys=True)
    )

"""What a comparison reads of a run. Only data is read, so a stranger's folder runs no code."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from falsify.core.errors import InputError
from falsify.core.nested import leaves
from falsify.core.section import damaged
from falsify.store.discovery import Discovery
from falsify.store.run_folder import FILES, RunFolder, require_format

_Figure = Annotated[float, Field(allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=0, le=2**53)]
_as_json = partial(json.dumps, separators=(",", ":"), default=str, skipkeys=True)


class _Seconds(BaseModel):
    search: _Figure


class _Summary(BaseModel):
    stopped: str
    choices: dict[str, str]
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

    @property
    def seed(self) -> str | None:
        return self.settings.get("seed")


def read_record(path: Path) -> Record:
    """Raises `InputError` for a run that is damaged or unfinished."""
    folder = RunFolder(path)
    unfinished = InputError(f"{path} is unfinished.")
    if not (content := folder.read_json("summary.json")):
        raise unfinished
    require_format(path, content)
    estimate = folder.read_json("estimate.json")
    try:
        summary = _Summary.model_validate(content | {"probability": (estimate or {}).get("probability")})
    except ValidationError as error:
        raise damaged(path / "summary.json", error) from error
    if summary.stopped in ("running", "interrupted") or (summary.distinct_failures is None and not estimate):
        raise unfinished
    figures = summary.model_dump(exclude={"stopped", "choices"}) | {"seconds": summary.seconds.search}
    # An option goes by its label, which for a plugin is the name of its class.
    settings = _settings(folder) | {f"{group}.name": label for group, label in summary.choices.items()}
    if not estimate:
        return Record(path, settings, figures, Discovery.read(folder))
    # The sampler took no part, and the draws are weighted, so only the probability means anything.
    settings = {key: text for key, text in settings.items() if not key.startswith("sampler.")}
    figures |= dict.fromkeys(("failure_rate", "first_failure", "mean_cost"))
    return Record(path, settings | {"sampler.name": "estimate"}, figures, None)


def same_results(first: Record, second: Record) -> bool:
    """Of two runs with the same settings and seed, as far as both went. They differ if the system changed."""
    a, b = (RunFolder(record.path).read_evaluations().cost for record in (first, second))
    return bool(np.allclose(a[: len(b)], b[: len(a)], rtol=1e-6, atol=0, equal_nan=True))


def _settings(folder: RunFolder) -> dict[str, str]:
    settings = {
        ".".join(key): value if isinstance(value, str) else _as_json(value)
        for key, value in leaves(folder.read_config())
        if value not in (None, {}) and (key, value) != (("lookahead",), 0)  # Runs without that setting had 0.
    }
    for key, digest in (folder.read_json(FILES) or {}).items():
        if text := settings.get(key):
            settings[key] = f"{text if text[0] == '[' else PurePosixPath(text).name}@{str(digest)[:8]}"
        elif key.endswith(".imports") or key.rpartition(".")[0] in settings:
            settings[key] = str(digest)[:8]
    return settings

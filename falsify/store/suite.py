"""A suite: a few scenarios and their system's settings, as text that is fit to commit."""

import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from omegaconf import OmegaConf
from pydantic import BaseModel, Field, ValidationError

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.section import damaged
from falsify.core.settings import Settings
from falsify.core.tree import HERE
from falsify.store.run_folder import FORMAT, RunFolder, stored_form

NAME = "suite.json"


@dataclass(frozen=True)
class Scenarios:
    """Stored scenarios, with their results at the time."""

    id: Array
    """The row in the evaluations of the run that found each."""
    ev: Array
    noise_seed: Array
    cost: Array
    failed: Array
    marginal: Array
    """Whether rounding could flip the verdict. Only a suite knows."""
    broken: Array
    """For each, a dict of the requirements that it broke, with the bits of their premises that did not hold."""

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    def checksums(self) -> list[int]:
        """They tell scenarios of different runs apart that have the same id."""
        pairs = zip(self.ev, self.noise_seed.tolist(), strict=True)
        return [zlib.crc32(ev.astype("<f8").tobytes(), seed) for ev, seed in pairs]


class _Scenario(BaseModel):
    id: Annotated[int, Field(ge=0, lt=2**53)]
    cost: float | None
    failed: bool
    marginal: bool
    noise_seed: Annotated[int, Field(ge=0, lt=2**32)]
    ev: list[Any]
    broken: dict[str, Annotated[int, Field(ge=-1, lt=2**63)]] = {}


class Known(BaseModel):
    """What the checks of a run had shown of its system."""

    repeats: bool | None = None
    shadowing: list[str] = []
    failed: str = ""


class _Suite(BaseModel):
    precision: Literal["float32", "float64"]
    scenarios: list[_Scenario]


def read_scenarios(folder: RunFolder, ids: Sequence[int] | None) -> Scenarios:
    """Those of a suite, or a run's failures; or else the ones that `ids` names. Never none."""
    if (folder.path / NAME).is_file():
        scenarios = _read_suite(folder)
        chosen = np.ones(len(scenarios), dtype=bool)
    else:
        run = folder.read_evaluations()
        scenarios = Scenarios(
            np.arange(len(run)),
            run.ev,
            run.noise_seed,
            run.cost,
            run.failed,
            np.zeros(len(run), bool),
            _broken(run),
        )
        chosen = run.failed
    if ids is not None:
        for unknown in sorted(set(ids) - set(scenarios.id.tolist()))[:1]:
            raise InputError(f"{folder.path} has no scenario with id {unknown}.")
        chosen = np.isin(scenarios.id, ids)
    if not chosen.any():
        raise InputError(f"{folder.path} holds no failures, and an empty suite tests nothing.")
    return scenarios[chosen]


def _broken(run: Evaluations) -> Array:
    broken = np.full(len(run), {})
    for name, result in run.requirement_results().items():
        rows = np.flatnonzero(run.failed & (result == "failed"))
        pairs = zip(broken[rows], run.untested_premises(name)[rows].tolist(), strict=True)
        broken[rows] = [others | {name: bits} for others, bits in pairs]
    return broken


def read_known(folder: RunFolder) -> Known:
    name = NAME if (folder.path / NAME).is_file() else "summary.json"
    try:
        return Known.model_validate((folder.read_json(name) or {}).get("checks", {}))
    except ValidationError as error:
        raise damaged(folder.path / name, error) from error


def write_suite(folder: RunFolder, scenarios: Scenarios, known: Known, settings: Settings) -> list[str]:
    """Returns the paths outside the project, which stay absolute."""
    here, outside = folder.path.resolve(), list[str]()
    sections = stored_form(settings.stored("system", "controller", "ev", "prior"))
    config = _portable(sections, here, _project(here), outside)
    # A line for each scenario keeps diffs short. `str` gives the fewest digits that read back as the same number.
    lines = [
        json.dumps(
            {
                "id": int(scenarios.id[row]),
                "cost": float(scenarios.cost[row]) if np.isfinite(scenarios.cost[row]) else None,
                "failed": bool(scenarios.failed[row]),
                "marginal": bool(scenarios.marginal[row]),
                "broken": scenarios.broken[row],
                "noise_seed": int(scenarios.noise_seed[row]),
                "ev": scenarios.ev[row].astype(str).astype(float).tolist(),
            }
        )
        for row in range(len(scenarios))
    ]
    precision = "float32" if scenarios.ev.dtype == np.float32 else "float64"
    checks = json.dumps(known.model_dump())
    head = f'{{"format": {FORMAT}, "precision": "{precision}", "checks": {checks}, "scenarios": [\n'
    folder.write_text(NAME, head + ",\n".join(lines) + "\n]}\n")
    folder.write_text("config.yaml", OmegaConf.to_yaml(config))
    return outside


def _read_suite(folder: RunFolder) -> Scenarios:
    path, content = folder.path / NAME, folder.read_json(NAME) or {}
    if content.get("format") != FORMAT:
        raise InputError(f"{path} has format {content.get('format')!r}; this version reads format {FORMAT}.")
    try:
        suite = _Suite.model_validate(content)
        kinds = {
            "id": int,
            "ev": suite.precision,
            "noise_seed": np.uint32,
            "cost": float,
            "failed": bool,
            "marginal": bool,
            "broken": object,
        }
        scenarios = Scenarios(
            **{
                name: np.array([getattr(item, name) for item in suite.scenarios], kind)
                for name, kind in kinds.items()
            }
        )
    except ValidationError as error:
        raise damaged(path, error) from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: each `ev` must hold as many numbers as the others.") from error
    if not np.isfinite(scenarios.ev).all() or len(set(scenarios.id)) < len(scenarios):
        raise InputError(
            f"{path} is damaged: each scenario needs an id of its own, and finite numbers in `ev`."
        )
    return scenarios


def _project(suite: Path) -> Path:
    """What will be moved together with the suite: its repository, or else the working folder or its parent."""
    repository = next((folder for folder in suite.parents if (folder / ".git").exists()), None)
    return repository or (Path.cwd() if suite.is_relative_to(Path.cwd()) else suite.parent)


def _portable(value: Any, here: Path, project: Path, outside: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _portable(item, here, project, outside) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item, here, project, outside) for item in value]
    if not isinstance(value, str) or not (path := Path(value)).is_absolute():
        return value
    if not (os.path.exists(value) or os.path.exists(value.rpartition(":")[0])):  # noqa: PTH110, which never raises
        return value  # Such as a ROS topic.
    path = path.parent.resolve() / path.name
    if not path.is_relative_to(project):
        outside.append(value)
        return value
    return f"{HERE}/{Path(os.path.relpath(path, here)).as_posix()}"

"""A suite: a few scenarios and their system's settings, as text that is fit to commit."""

import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from omegaconf import OmegaConf
from pydantic import BaseModel, Field, ValidationError

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome
from falsify.core.nested import get, mapped
from falsify.core.problem import noise_seeds
from falsify.core.scenarios import Scenarios
from falsify.core.section import Plugin, damaged
from falsify.core.settings import HERE, TESTED, Settings
from falsify.store.run_folder import FORMAT, RunFolder, require_format, stored_form
from falsify.store.tables import rows_of

NAME = "suite.json"
RETRY = "fresh_seeds"
"""A suite without this key is replayed on its stored seeds alone, as it was when it was made."""
_WITHOUT_RETRIES = ("0.1.", "0.2.", "0.3.")
"""So is a run of these versions, whose baselines would otherwise show new failures in unchanged code."""
_DTYPES: dict[str, Any] = {
    "id": int,
    "noise_seed": np.uint32,
    "cost": float,
    "failed": bool,
    "marginal": bool,
    "broken": object,
}


@dataclass(frozen=True)
class StoredScenarios(Scenarios):
    """With their results at the time."""

    id: Array
    """The row in the evaluations of the run that found each."""
    cost: Array
    failed: Array
    marginal: Array
    """Whether rounding could flip the verdict. Only a suite knows."""
    broken: Array
    """For each, a dict of the requirements that it broke, with the bits of their premises that did not hold."""

    @classmethod
    def of(cls, run: Evaluations) -> Self:
        rows, marginal = np.arange(len(run)), np.zeros(len(run), bool)
        return cls(run.ev, run.noise_seed, rows, run.cost, run.failed, marginal, _broken(run))

    def failures(self) -> Self:
        """Without a suite's passes, unless it was made of passes alone."""
        return self[self.failed] if self.failed.any() else self

    def joined(self, others: Self) -> Self:
        """In the order of their ids."""
        both = type(self)(**{name: np.concatenate([x, vars(others)[name]]) for name, x in vars(self).items()})
        return both[np.argsort(both.id, kind="stable")]

    def fresh_seeds(self, count: int) -> Array:
        """(n, count). They follow from the scenario alone, so every replay tries the same ones."""
        return np.array([noise_seeds(np.random.default_rng(key), count) for key in self.checksums()])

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


class PastChecks(BaseModel):
    """What the checks of a run had shown of its system."""

    repeats: bool | None = None
    shadowing: list[str] = []
    inputs: dict[str, dict[str, list[str] | None]] = {}
    failed: str = ""


class _Suite(BaseModel):
    precision: Literal["float32", "float64"]
    scenarios: list[_Scenario]


def read_scenarios(folder: RunFolder, ids: Sequence[int] | None) -> StoredScenarios:
    """Those of a suite, or a run's failures; or else the ones that `ids` names. Never none."""
    if (folder.path / NAME).is_file():
        scenarios = _read_suite(folder)
        chosen = np.ones(len(scenarios), dtype=bool)
    else:
        run = folder.read_evaluations()
        scenarios, chosen = StoredScenarios.of(run), run.failed
    if ids is not None:
        if unknown := set(ids) - set(scenarios.id.tolist()):
            raise InputError(f"{folder.path} has no scenario with id {min(unknown)}.")
        chosen = np.isin(scenarios.id, ids)
    if not chosen.any():
        raise InputError(f"{folder.path} holds no failures, and an empty suite tests nothing.")
    return scenarios[chosen]


def read_passes(folder: RunFolder) -> tuple[StoredScenarios, list[Array]]:
    """Those of a run or a suite, and their margins by each requirement or else by the cost."""
    if (folder.path / NAME).is_file():
        scenarios = _read_suite(folder)
        passes = scenarios[~scenarios.failed & np.isfinite(scenarios.cost) & scenarios.failed.any()]
        return passes, [-passes.cost]
    run = folder.read_evaluations()
    # A pass whose premise never held says nothing of that requirement.
    results, margins = run.requirement_results(), run.robustness
    real = [np.where(results[name] == "passed", margins[name], np.inf) for name in results]
    passed = (run.outcome == Outcome.PASSED) & np.isfinite(real := real or [-run.cost]).any(axis=0)
    return StoredScenarios.of(run)[passed], [margin[passed] for margin in real]


def retries(folder: RunFolder) -> bool:
    """Whether its failures are tried on fresh seeds before they count as fixed."""
    if (suite := folder.read_json(NAME)) is not None:
        return suite.get(RETRY) is True
    version = get(folder.read_json("summary.json") or {}, ("versions", "falsify"))
    return not str(version).startswith(_WITHOUT_RETRIES)


def _broken(run: Evaluations) -> Array:
    broken = np.full(len(run), {})
    for name, result in run.requirement_results().items():
        rows = np.flatnonzero(run.failed & (result == "failed"))
        pairs = zip(broken[rows], run.untested_premises(name)[rows].tolist(), strict=True)
        broken[rows] = [others | {name: bits} for others, bits in pairs]
    return broken


def read_checks(folder: RunFolder) -> PastChecks:
    name = NAME if (folder.path / NAME).is_file() else "summary.json"
    try:
        return PastChecks.model_validate((folder.read_json(name) or {}).get("checks", {}))
    except ValidationError as error:
        raise damaged(folder.path / name, error) from error


def write_suite(
    folder: RunFolder, scenarios: StoredScenarios, checks: PastChecks, settings: Settings
) -> list[str]:
    """Returns the paths outside the project, which stay absolute."""
    sections = stored_form(settings.stored(*TESTED, "prior"))
    if isinstance(settings.sampler, Plugin) and (origin := sections.get("origin")):
        # The sampler's settings are not stored, and without its source this choice would be refused.
        origin["options"] = [word for word in origin["options"] if not word.startswith("sampler=")]
    config, outside = _portable(sections, folder.path.resolve())
    table = {
        "id": scenarios.id,
        "cost": [cost if np.isfinite(cost) else None for cost in scenarios.cost],
        "failed": scenarios.failed,
        "marginal": scenarios.marginal,
        "broken": scenarios.broken,
        "noise_seed": scenarios.noise_seed,
        "ev": scenarios.ev.astype(str).astype(float),  # the fewest digits that read back as the same number
    }
    precision = "float32" if scenarios.ev.dtype == np.float32 else "float64"
    head = json.dumps({"format": FORMAT, "precision": precision, RETRY: True, "checks": checks.model_dump()})[
        1:-1
    ]
    lines = ",\n".join(map(json.dumps, rows_of(table)))  # One for each scenario keeps diffs short.
    folder.write_text(NAME, f'{{{head}, "scenarios": [\n{lines}\n]}}\n')
    folder.write_text("config.yaml", OmegaConf.to_yaml(config))
    return outside


def _read_suite(folder: RunFolder) -> StoredScenarios:
    path, content = folder.path / NAME, folder.read_json(NAME) or {}
    require_format(path, content)
    try:
        suite = _Suite.model_validate(content)
        rows = [dict(scenario) for scenario in suite.scenarios]
        columns = {name: np.array([row[name] for row in rows], dtype) for name, dtype in _DTYPES.items()}
        scenarios = StoredScenarios(ev=np.array([row["ev"] for row in rows], suite.precision), **columns)
    except ValidationError as error:
        raise damaged(path, error) from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: each `ev` must hold as many numbers as the others.") from error
    if not np.isfinite(scenarios.ev).all() or len(set(scenarios.id)) < len(scenarios):
        raise InputError(f"{path} is damaged: each scenario needs its own id, and finite numbers in `ev`.")
    return scenarios


def _project(suite: Path) -> Path:
    """What will be moved together with the suite: its repository, or else the working folder or its parent."""
    repository = next((folder for folder in suite.parents if (folder / ".git").exists()), None)
    return repository or (Path.cwd() if suite.is_relative_to(Path.cwd()) else suite.parent)


def _portable(config: dict[str, Any], suite: Path) -> tuple[dict[str, Any], list[str]]:
    """The config with the project's paths relative to the suite, and the other paths."""
    project, outside = _project(suite), []

    def relative(text: str) -> str:
        exists = any(map(os.path.exists, (text, text.rpartition(":")[0])))
        if not (exists and Path(text).is_absolute()):  # A ROS topic only looks like a path.
            return text
        path = Path(text).parent.resolve() / Path(text).name
        if not path.is_relative_to(project):
            outside.append(text)
            return text
        return f"{HERE}/{Path(os.path.relpath(path, suite)).as_posix()}"

    return mapped(config, relative), outside

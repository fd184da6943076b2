"""`resume=true`: what a folder already holds, and whether these settings may carry on from it."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from falsify.analysis.checks import Checks
from falsify.commands.source import require_same_columns
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations
from falsify.core.section import Choice
from falsify.core.settings import FREE_KEYS, Settings
from falsify.report.terminal import activity
from falsify.requirements.judge import texts_in
from falsify.search.settings import AutoConfig
from falsify.store.journal import Journal
from falsify.store.run_folder import FILES, RunFolder, holds_study, stored_form


def require_same(folder: RunFolder, settings: Settings, command: str, digests: Mapping[str, str]) -> None:
    """Results of two problems, or of two searches, must never end up in one table."""
    refusal, stored = f"Cannot resume {folder.path}", folder.read_config()
    earlier = folder.read_summary().get("command", command)
    if earlier != command:
        raise InputError(f"{refusal} with `falsify {command}`: it was made by `falsify {earlier}`.")
    if holds_study(folder.path):
        raise InputError(
            f"{refusal}: it is a study. Carry on with `falsify ask`, or see it with `falsify study`."
        )
    require_same_settings(folder, settings, refusal)
    if not (results := Journal(folder).with_table()):
        return
    require_same_columns(stored, settings)
    if command == "estimate" and stored.get("budget") != settings.budget:
        raise InputError(
            f"{refusal}: an estimate plans its stages for its budget, which was {stored.get('budget')}. "
            "For another budget, choose a new out=DIR."
        )
    if (done := results[1][-1] + 1) > settings.budget:
        raise InputError(f"{refusal} with budget={settings.budget}: it already holds {done} simulations.")
    if changed := folder.changed_files(digests):
        raise InputError(
            f"{refusal}: the file that {changed[0]} names has changed. Choose a new out=DIR; or, if the change "
            f"cannot alter any result, delete {folder.path / FILES}."
        )


def require_same_settings(folder: RunFolder, settings: Settings, refusal: str) -> None:
    for key, old, new in _changes(folder.read_config(), stored_form(settings.stored()), settings):
        # `auto` takes any results, whatever batches they came in.
        batching = key == "sampler.chains" and isinstance(settings.sampler, AutoConfig)
        free = key.partition(".")[0] in (*FREE_KEYS, "out") or batching
        former_default = (key, old, new) == ("analysis.trials", 100, None)
        if not free and not former_default and not _moved(old, new):
            config = shlex.quote(f"config={folder.path / 'config.yaml'}")
            raise InputError(
                f"{refusal}: {key} was {old!r} and is now {new!r}, and only {', '.join(FREE_KEYS)} may change. "
                f"Carry on as it was with {config}, or choose a new out=DIR."
            )


def _changes(
    before: Mapping[str, Any], after: Mapping[str, Any], model: Any
) -> Iterator[tuple[str, Any, Any]]:
    """The key and both values of each setting that differs. `model` is the checked form of `after`."""
    fields = dict(model) if isinstance(model, BaseModel) else {}
    former = model.former_defaults_of(before) if isinstance(model, Choice) else {}
    for key in {**after, **before}:
        old, new = before.get(key), after.get(key)
        if fields and key not in before and not (key == "disturbances" and new):
            continue  # The setting is newer than the run.
        if key in former and (old, new) == (former[key], model.defaults()[key]):
            continue
        if isinstance(old, dict) and isinstance(new, dict) and old.get("name") == new.get("name"):
            for below, was, now in _changes(old, new, fields.get(key)):
                yield f"{key}.{below}", was, now
        elif old != new:
            yield key, _name(old), _name(new)


def _name(value: Any) -> Any:
    return value.get("name", value) if isinstance(value, dict) else value


def _moved(old: Any, new: Any) -> bool:
    """The same file in a copy of the project. Whether it holds the same is checked by digest and by simulation."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return all(was == now or _moved(was, now) for was, now in zip(old, new, strict=True))
    paths = [Path(value) for value in (old, new) if isinstance(value, str)]
    return len(paths) == 2 and all(map(Path.is_absolute, paths)) and paths[0].name == paths[1].name


def verified(folder: RunFolder, stored: Evaluations, checks: Checks) -> Evaluations:
    """The stored results, once some have been simulated again: no list of files can tell every change."""
    checks.recall(folder.read_summary().get("checks", {}))
    system = checks.system
    with activity("Checking the stored results against today's system"):
        if system.requirements and not stored.requirement_results():
            # It was stored with a cost alone, so every scenario has yet to be judged by the requirements.
            today = system.simulate(stored.ev, stored.noise_seed)
            same = np.array_equal(today.outcome(system.threshold), stored.outcome)
            stored = replace(stored, details=today.details)
        else:
            same = checks.still_gives(stored)
    if not same:
        raise InputError(
            f"Cannot resume {folder.path}: its scenarios give other results today, so the system has changed. "
            "Choose a new out=DIR."
        )
    details = {}  # The columns that today's results have, and an older folder lacks.
    for name, formula in system.requirements.items():
        if formula.premises:
            details[f"untested.{name}"] = stored.untested_premises(name)
        if texts_in(formula):
            details[f"unseen.{name}"] = np.zeros(len(stored), dtype=int)
    lacking = {name: column for name, column in details.items() if name not in stored.details}
    return replace(stored, details=dict(stored.details) | lacking)

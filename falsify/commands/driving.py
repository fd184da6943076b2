"""What `falsify ask`, `falsify tell` and `falsify study` do with a study."""

from pathlib import Path
from typing import Any

from falsify.commands import conclusion
from falsify.commands.gating import exit_status
from falsify.commands.results import Result
from falsify.commands.settings import AskOptions, StudyOptions, TellOptions
from falsify.commands.status import Status
from falsify.commands.study import Study, Trial
from falsify.core.errors import InputError
from falsify.core.evaluations import OUTCOME_NAMES, error_message
from falsify.core.settings import Settings
from falsify.logs.checker import read_trace
from falsify.logs.settings import CheckOptions
from falsify.readers.files import read_text
from falsify.requirements import gate
from falsify.simulators.program import as_json, from_json


def ask(settings: Settings, options: AskOptions) -> Result:
    study = Study(settings)
    for trial in study.ask(options.count):
        print(_line(study, trial))
    return Result(study.folder.path, Status.DONE)


def tell(settings: Settings, options: TellOptions, log_options: CheckOptions | None) -> Result:
    """Its status says whether the result was stored, and not what it was."""
    study, id = Study(settings), options.id
    if id is not None and options.give_up:
        study.give_up(id)
        print(f"Trial {id} is given up.")
        return Result(study.folder.path, Status.DONE)
    output: Any = RuntimeError(options.error) if options.error else options.cost
    if options.log:
        output = read_trace(log_options, study.system.requirements) if log_options else _printed(options.log)
    if id is None:
        id = study.add(options.input or {}, output, 0)
    else:
        study.tell(id, output)
    told = study.result_of(id)
    why = "" if told.judged[0] else f" {error_message(told.details, 0)}"
    print(f"Trial {id} {OUTCOME_NAMES[told.outcome[0]]}.{why}")
    return Result(study.folder.path, Status.DONE)


def show(settings: Settings, options: StudyOptions) -> Result:
    study = Study(settings)
    for trial in study.open_trials():
        print(f"Open: {_line(study, trial)}")
    if study.folder.has_evaluations():
        conclusion.show(summary := study.report().summary, settings, study.folder.path)
        decision = gate.of_search(summary)
    else:
        print("No result has been told yet.")
        decision = gate.decide("", "", "The study has no result.")
    return Result(study.folder.path, exit_status(decision, options.gate))


def _line(study: Study, trial: Trial) -> str:
    """As a `system=program` reads it."""
    inputs = trial.inputs if study.system.space.named else list(trial.inputs.values())
    return as_json({"id": trial.id, "inputs": inputs, "seed": trial.seed})


def _printed(path: Path) -> Any:
    try:
        return from_json(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} must hold one JSON value: {error}.") from error

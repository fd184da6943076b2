"""`falsify ask`, `falsify tell` and `falsify study`: a study from the command line."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from falsify.commands.results import Result
from falsify.commands.settings import OPTIONS
from falsify.config.compose import compose
from falsify.config.job import Job, configure, configure_study
from falsify.config.overrides import Override, given, path_override
from falsify.config.settings_file import PROJECT_FILE
from falsify.config.today import compose_again
from falsify.core.environment import escaped
from falsify.core.errors import InputError
from falsify.core.nested import mapped
from falsify.core.settings import Settings
from falsify.store.run_folder import holds_study


@dataclass(frozen=True)
class StudyJob(Job):
    """Its `config` has the command's own options."""

    overrides: Sequence[Override] = field(default=())
    """The study's settings."""

    def execute(self) -> Result:
        options = self.checked()[1]
        if self.command != "ask" and not holds_study(options.out):
            raise InputError(f"{options.out} holds no study. `falsify ask` makes one, and out=DIR names it.")
        from falsify.commands import driving  # It takes seconds to import.

        job = self._of_the_study(options)
        with job.in_project():
            settings = job.checked()[0]
            if self.command == "tell":
                return driving.tell(settings, options, _log_options(settings, options.log))
            return (driving.ask if self.command == "ask" else driving.show)(settings, options)

    def _of_the_study(self, options: Any) -> Job:
        """Once the project's files differ from the study, it asks and passes no more. It still takes results."""
        out = path_override("out", options.out)
        of_today = self.command == "ask" or (self.command == "study" and options.gate)
        if of_today and holds_study(options.out) and not self.overrides:
            return Job("run", *compose_again(options.out, [out], "run", today=True, resuming=True))
        in_project = PROJECT_FILE.is_file() or "config" in given(self.overrides)
        return configure_study([*self.overrides, out], [] if in_project else [Override("system", "external")])


def configure_study_command(command: str, overrides: Sequence[Override]) -> StudyJob:
    own = [item for item in overrides if command == "tell" or item.key in OPTIONS[command].model_fields]
    return StudyJob(command, compose(own, command), overrides=[item for item in overrides if item not in own])


def _log_options(settings: Settings, log: Path | None) -> Any:
    """A log is read as `falsify check` would read it in this project."""
    if not log or log.suffix.lower() == ".json":
        return None
    if not (requirements := getattr(settings.system, "requirements", None)):
        raise InputError("This study has no requirements to judge a log by. Give cost=NUMBER.")
    judged = Override("system.requirements", mapped(dict(requirements), escaped))
    return configure("check", [path_override("logs", log), judged], say=lambda text: None).checked()[1]

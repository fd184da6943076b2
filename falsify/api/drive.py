"""`falsify drive`: its own settings, and those of a controller, which each export completes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from falsify.commands.results import Result
from falsify.config import values
from falsify.config.compose import compose
from falsify.config.job import Job
from falsify.config.options import chooses
from falsify.config.overrides import Override
from falsify.core.environment import escaped
from falsify.core.interpolation import resolve
from falsify.core.nested import Tree, mapped
from falsify.core.options import option, require_fit
from falsify.core.section import check


@dataclass(frozen=True)
class DriveJob(Job):
    overrides: Sequence[Override] = field(default=())
    """Those of the controller."""

    def execute(self) -> Result:
        options = self.checked()[1]
        from falsify.commands.drive import drive  # It takes seconds to import.

        return drive(options, self._controller, replaced=any(map(chooses, self.overrides)))

    def _controller(self, stored: Mapping[str, Tree]) -> tuple[Any, dict[str, str]]:
        """For an export with these settings, and the environment's variables that it reads."""
        if any(map(chooses, self.overrides)):
            tree = compose([Override("system", stored["system"]["name"]), *self.overrides])
            require_fit({group: tree[group]["name"] for group in ("system", "controller", "ev", "prior")})
        else:
            own = mapped(stored["controller"], lambda text: text if "${oc.env:" in text else escaped(text))
            tree = {"controller": option("controller", own["name"]).defaults() | own}
            values.apply(tree, self.overrides, {}, {})
            tree = resolve(tree)
        keys = tree["controller"]
        return check(option("controller", keys["name"]), keys, "controller", self.objects), tree.get(
            "variables", {}
        )


def configure_drive(overrides: Sequence[Override]) -> DriveJob:
    theirs = [item for item in overrides if item.key.partition(".")[0] == "controller"]
    return DriveJob(
        "drive", compose([item for item in overrides if item not in theirs], "drive"), overrides=theirs
    )

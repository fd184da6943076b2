"""The settings of `falsify check`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from falsify.core.nested import leaves
from falsify.core.section import REQUIRED, AbsolutePath, Section, setting
from falsify.core.settings import OUT
from falsify.requirements.settings import Requirements


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _dotted(value: Any) -> Any:
    """`signals.ego.speed=` names the signal `ego.speed`."""
    return {".".join(keys): leaf for keys, leaf in leaves(value)} if isinstance(value, dict) else value


_Paths = Annotated[list[AbsolutePath], BeforeValidator(_listed)]
_Names = Annotated[list[str], BeforeValidator(_listed)]


class Specification(Section):
    """All that `check` reads of `system`."""

    requirements: Requirements = setting(REQUIRED, "A formula, a list of them, or names and formulas.")
    threshold: float = setting(0.0, "A log fails when minus its robustness is above this.")


class CheckOptions(Section):
    logs: Annotated[_Paths, Field(min_length=1)] = setting(
        REQUIRED, "A table, a ROS bag, a folder with logs at any depth, or a list of these."
    )
    system: Specification
    ignore: _Names = setting([], "Patterns for what in the folder is no log, such as [index.csv,old/*].")
    signals: Annotated[dict[str, str], BeforeValidator(_dotted)] = setting(
        {}, "A signal's column, or its topic and field: signals.speed=/odom/twist.twist.linear.x."
    )
    duration: NonNegativeFloat | None = setting(
        None, "How long each log must last [s]. The default is long enough to decide the requirement."
    )
    max_gap: PositiveFloat | None = setting(
        None, "The longest time without a sample of a signal [s]. The default follows from its usual step."
    )
    on_change: _Names = setting([], "Signals that are logged only when they change, and so may stay silent.")
    time_unit: Literal["s", "ms", "us", "ns"] | None = setting(
        None, "Of a table's time, if its heading has none. The default is seconds."
    )
    stamps: Literal["receive", "header"] = setting(
        "receive", "A message's time is when the recorder got it, or its header's stamp."
    )
    message_types: _Paths = setting([], "Folders with the .msg files of types that a bag does not define.")
    workers: int | None = setting(
        None, "Processes that read logs. The default is up to 4, if there is enough to read.", ge=1, le=1024
    )
    out: AbsolutePath | None = setting(None, OUT)

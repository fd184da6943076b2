"""`prior=svdd`: the lead keeps within a set learned from driving data (Oh, Sohani and Peng).

Ordinary driving holds no emergency, and one road says little of another. So data widen a built-in set that
holds hard braking, unless the paper's plain set is asked for.
"""

from collections.abc import Mapping
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

import numpy as np
import yaml
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from falsify.core.errors import InputError
from falsify.core.section import AbsolutePath, Choice, Section
from falsify.ev.lead import LeadProfiles
from falsify.game.driving import Driving, Events
from falsify.game.lead_set import SPEEDS, LeadSet
from falsify.game.learning import LEAST_SAMPLES, PHYSICAL, emergency, held_out, svdd
from falsify.priors.lead import LeadPrior

NU = 0.01
"""Of the built-in table."""
_ALIASES = {"m/s": "si metric m metres meters mps", "ft/s": "ft feet fps", "km/h": "kmh kph"}


def _unit(text: Any) -> Any:
    plain = text.lower() if isinstance(text, str) else text
    return next((unit for unit, names in _ALIASES.items() if plain in names.split()), plain)


class Columns(Section):
    time: str | None
    speed: str | None
    accel: str | None
    id: str | None
    rate: PositiveFloat | None = None


class Config(Choice):
    data: AbsolutePath | None
    units: Annotated[Literal["m/s", "km/h", "mph", "ft/s"] | None, BeforeValidator(_unit)]
    columns: Columns
    plain: bool
    nu: Annotated[float, Field(ge=1e-4, le=0.2)]

    @model_validator(mode="after")
    def _about_data(self) -> Self:
        if self.data is None and (self.units or self.nu != NU or any(self.columns.model_dump().values())):
            raise ValueError(
                "units, columns and nu are about your own data. Give prior.data, or leave them out"
            )
        return self


def make_table(driving: Driving, events: Events) -> dict[str, Any]:
    """The content of lead_bounds.yaml."""
    ordinary, hard = svdd(driving, NU, PHYSICAL), emergency(events)
    rows = np.column_stack([ordinary.low, ordinary.high, hard.low]).round(3).tolist()
    figures = {
        "default": held_out(lambda d, e: svdd(d, NU, PHYSICAL) | emergency(e), driving, events),
        "plain": held_out(lambda d, e: svdd(d, NU, PHYSICAL), driving, events),
    }
    return {
        "held_out": {name: {key: round(x, 4) for key, x in each.items()} for name, each in figures.items()},
        "bounds": dict(enumerate(rows[: int(driving.speed.max()) + 2])),
    }


def built_in(plain: bool) -> tuple[LeadSet, Mapping[str, float]]:
    """The set, and its held-out figures. The table's last row holds for all higher speeds."""
    table = yaml.safe_load(files("falsify.priors").joinpath("lead_bounds.yaml").read_text(encoding="utf-8"))
    rows = np.array(list(table["bounds"].values()))
    low, high, hard = rows[np.minimum(SPEEDS.astype(int), len(rows) - 1)].T
    return LeadSet(low if plain else np.minimum(low, hard), high), table["held_out"][
        "plain" if plain else "default"
    ]


def build(config: Config, space: LeadProfiles, data: tuple[Driving, Events] | None = None) -> LeadPrior:
    base, quality = built_in(config.plain)
    if data is None:
        prior = LeadPrior(space, base)
        prior.quality = quality
        return prior

    def learn(driving: Driving, events: Events) -> LeadSet:
        if config.plain:
            return svdd(driving, config.nu, PHYSICAL)
        return svdd(driving, config.nu, base) | emergency(events) | base

    driving, events = data
    if len(driving) < 3 * LEAST_SAMPLES and (config.plain or not len(events)):
        raise InputError(
            f"prior.data={config.data} has {len(driving)} usable samples of ordinary driving, but a set needs "
            f"{3 * LEAST_SAMPLES} or more. Add logs of speed over time, in stretches of 2 s or longer."
        )
    prior = LeadPrior(space, learn(driving, events))
    counts = {"samples": len(driving), "glitch_samples_dropped": driving.glitches, "events": len(events)}
    prior.data = data
    prior.quality = held_out(learn, driving, events) | {name: n for name, n in counts.items() if n}
    return prior

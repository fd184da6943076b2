"""Generated problems with planted defects, whose true causes are known.

A problem has 10 to 30 named inputs, and two or three requirements. Each defect breaks one requirement, and needs all
of its 1 to 4 inputs away from the prior's centre. Other inputs only scale the margins, and nothing reads the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from benchmarks.recall_problems import seeded_noise

from falsify.core.arrays import Array
from falsify.core.evaluations import Results
from falsify.core.problem import Problem
from falsify.core.system import System
from falsify.ev.inputs import Inputs
from falsify.priors.declared import Declared

TUNING, HELD_OUT = range(1000), range(1000, 2000)
"""Seeds of `planted`: methods are developed on the first, and reported on the second."""
RATES = (0.002, 0.03)
"""A defect's share of the prior is drawn between these. It is less where all of its inputs would not be needed."""
NOISE = 0.05
"""The standard deviation of a noisy problem's margins, in half ranges of an input."""
CLEARANCE = 0.25
"""The least margin of a defect while one of its inputs is nominal. It is five deviations of the noise."""
CHOICES = ["dry", "wet", "snow", "ice", "gravel"]
_DRAWS = 20_000

Score = Callable[[Array], Array]
SHAPES: dict[str, Score] = {
    "threshold": lambda x: x.min(axis=1),
    "sum": lambda x: x.sum(axis=1),
    "product": lambda x: x.clip(0).prod(axis=1) + np.minimum(x.min(axis=1), 0),
    "blob": lambda x: -np.linalg.norm(x - 0.65, axis=1),
}
"""Of inputs from -1 to 1, with 0 nominal and the defect's side positive. A defect acts above a level of its score."""


@dataclass(frozen=True)
class Defect:
    requirement: str
    shape: str
    columns: tuple[int, ...]
    sides: tuple[int, ...]
    """For each input, -1 or 1. For a choice, the place of the one that it needs."""
    level: float

    def score(self, space: Inputs, ev: Array) -> Array:
        x = np.empty((len(ev), len(self.columns)))
        for place, (column, side) in enumerate(zip(self.columns, self.sides, strict=True)):
            if space.inputs[column].variable.choices:
                x[:, place] = ev[:, column] == side
            else:
                low, high = space.low[column], space.high[column]
                x[:, place] = side * (2 * (ev[:, column] - low) / (high - low) - 1)
        return SHAPES[self.shape](x)

    def margin(self, space: Inputs, ev: Array) -> Array:
        """Without noise. It is negative where the defect acts."""
        return self.level - self.score(space, ev)


class Planted(System):
    space: Inputs
    seconds = 1e-4

    def __init__(self, seed: int, noisy: bool, flat: bool) -> None:
        rng = np.random.default_rng([seed, 16])
        self.stochastic, self.flat = noisy, flat
        self.space = Inputs.declare(**{f"x{k}": _form(rng) for k in range(rng.integers(10, 31))})
        self.names = ("first", "second", "third")[: rng.integers(2, 4)]
        columns = rng.permutation(len(self.space.inputs))
        usable, self._scaling = columns[: -len(columns) // 3], columns[-2:]
        self._weights = rng.uniform(-0.5, 0.5, (len(self.names), 2))
        draws = Declared(self.space).decode(rng.standard_normal((_DRAWS, len(columns))))
        self.defects: list[Defect] = []
        for name in (*self.names, self.names[0]):  # The first requirement has two.
            while not (defect := self._plant(rng, name, usable, draws)):
                pass
            self.defects.append(defect)
        read = {*self._scaling, *(column for defect in self.defects for column in defect.columns)}
        self.unread = {name for column, name in enumerate(self.space.names) if column not in read}

    def needs(self, defect: Defect) -> set[str]:
        return {self.space.names[column] for column in defect.columns}

    def margins(self, ev: Array) -> Array:
        """(n, defects), without noise."""
        return np.column_stack([defect.margin(self.space, ev) for defect in self.defects])

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        margins, details = self.margins(ev), dict[str, Array]()
        scales = np.exp(self.space.unit(ev)[:, self._scaling] @ self._weights.T)
        for k, name in enumerate(self.names):
            margin = margins[:, [defect.requirement == name for defect in self.defects]].min(axis=1)
            if self.stochastic:
                margin = margin + NOISE * seeded_noise(noise_seed ^ np.uint32(k * 0x2545F491))
            margin = np.where(margin < 0, -1.0, 1.0) if self.flat else margin * scales[:, k]
            details[f"robustness.{name}"] = margin
            details[f"result.{name}"] = np.where(margin < 0, "failed", "passed")
        return Results(-np.min([details[f"robustness.{name}"] for name in self.names], 0), details=details)

    def _plant(self, rng: np.random.Generator, name: str, usable: Array, draws: Array) -> Defect | None:
        """None if the one drawn is too common or too rare, or would hide another of the same requirement."""
        columns = tuple(sorted(rng.choice(usable, rng.integers(1, 5), replace=False).tolist()))
        variables = [self.space.inputs[column].variable for column in columns]
        sides = tuple(int(rng.choice([1, 3, 4] if x.choices else [-1, 1])) for x in variables)
        shape = "threshold" if any(x.choices for x in variables) else str(rng.choice(list(SHAPES)))
        scores = Defect(name, shape, columns, sides, 0.0).score(self.space, draws)
        without_one = np.full((1, len(columns)), 0.65 if shape == "blob" else 1.0)
        without_one[0, 0] = 0
        level = np.quantile(scores, 1 - np.exp(rng.uniform(*np.log(RATES))))
        # Clear of the score of any whole number or choice, on which a verdict would rest on rounding.
        level = max(level - 1e-6, SHAPES[shape](without_one)[0] + CLEARANCE)
        others = [set(defect.columns) for defect in self.defects if defect.requirement == name]
        nested = any(other <= set(columns) or other >= set(columns) for other in others)
        if nested or not RATES[0] / 4 < np.mean(scores > level) < 4 * RATES[1]:
            return None
        return Defect(name, shape, columns, sides, float(level))


def _form(rng: np.random.Generator) -> Any:
    """A range at any scale, a range of whole numbers, or choices of which the first is the most common."""
    kind = rng.choice(["range", "whole", "choice"], p=[0.75, 0.15, 0.1])
    if kind == "choice":
        return {"choices": CHOICES, "weights": [5, 2, 1, 1, 1]}
    if kind == "whole":
        return {"low": 0, "high": 2 * int(rng.integers(3, 11)), "integer": True}
    width = float(10.0 ** rng.integers(-1, 3) * rng.integers(1, 6))
    low = float(rng.choice([0, -width / 2, width]))
    return [low, low + width]


def planted(seed: int) -> Problem:
    """Of every four seeds, one is smooth, one noisy, one only passes or fails, and one does so with noise."""
    system = Planted(seed, noisy=seed % 2 == 1, flat=seed % 4 >= 2)
    return Problem(system, Declared(system.space))

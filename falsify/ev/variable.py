"""One named input of a user's system, as the config states it."""

import re
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    StrictBool,
    StrictFloat,
    StrictInt,
    model_serializer,
    model_validator,
)

from falsify.core.arrays import Array
from falsify.core.section import Section
from falsify.ev.truncation import FarTail, Truncated, is_discrete, truncate

Interpolation = Literal["hold", "linear", "pchip"]
Timing = Literal["even", "free"]
_TAIL = 1e-4  # an unbounded distribution is measured and drawn in the box that leaves out this much each side

# Text that is meant as a range, such as `from 5 to 25 m/s`, or as numbers, such as `1/3` or `norm(0, 1)`.
_NUMBER = r"[-+\u2212]?(?:(?:\d[\d_]*(?:\.\d+|\.(?![.\w]))?|\.\d+)(?:e[-+]?\d+)?|\.?inf\b)"
_OPEN, _CLOSE = r"\s*(?:(?:range|uniform|from|between)\s*)?[(\[{<]?\s*", r"\s*[)\]}>]?\s*"
_TO = r"(?:\s*(?:\.\.\.?|to|and|->|--?|[\u2013—…,;:~]|<=?\s*[a-z]\w*\s*<=?)\s*|\s+)"
_UNIT = r"\s?[a-z%°][a-z/^²]*\d?"
_RANGE = re.compile(  # The unit follows the range, or the same one follows both ends.
    rf"{_OPEN}(?P<low>{_NUMBER})(?P<unit>{_UNIT})??{_TO}(?P<high>{_NUMBER})"
    rf"(?(unit)(?P=unit){_CLOSE}|{_CLOSE}(?:{_UNIT})?)",
    re.I,
)
_NUMBERS = re.compile(
    rf"(?:\w+(?=\())?{_OPEN}{_NUMBER}(?:(?:\s*(?:[,;:|/*^±]|\*\*|\+/?-)\s*|\s+){_NUMBER})*{_CLOSE}%?", re.I
)


class Variable(Section):
    """A range, a list of choices, or a SciPy distribution whose parameters are the remaining keys."""

    model_config = ConfigDict(extra="allow")

    low: float | None = None
    high: float | None = None
    integer: bool = False
    choices: list[StrictBool | StrictInt | StrictFloat | str] | None = Field(default=None, min_length=1)
    weights: list[NonNegativeFloat] | None = None
    distribution: str | None = None
    nominal: StrictBool | StrictInt | StrictFloat | str | None = None
    """Its value without disturbance, towards which failures are shrunk. By default the prior's centre."""

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            if len(value) != 2 or any(isinstance(end, str | bool) for end in value):
                raise ValueError("a list must be [low, high]; for a set of values write {choices: [...]}")
            return {"low": value[0], "high": value[1]}
        if isinstance(value, str):
            _check_text(value)
        return {"choices": [value]} if isinstance(value, str | int | float) else value

    @model_serializer(mode="wrap")
    def _as_given(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        given = {key: value for key, value in dump(self).items() if value is not None}
        return {key: value for key, value in given.items() if value is not False or key == "nominal"}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model_extra and not self.distribution:
            known = ", ".join(type(self).model_fields)
            raise ValueError(f"unknown key '{next(iter(self.model_extra))}'; the keys are {known}")
        if self.choices is not None:
            if self.integer or (self.low, self.high, self.distribution) != (None, None, None):
                raise ValueError("choices cannot be combined with low, high, integer or distribution")
            if self.weights is not None and (len(self.weights) != len(self.choices) or not any(self.weights)):
                raise ValueError("weights needs one number for each choice, not all zero")
        elif self.weights is not None:
            raise ValueError("weights needs choices")
        elif not self.distribution and (self.low is None or self.high is None):
            raise ValueError("give [low, high], or choices, or a distribution")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"low ({self.low:g}) is above high ({self.high:g})")
        if self.distribution:
            self._check_distribution()
        if self.whole and any(end is not None and end % 1 for end in (self.low, self.high)):
            raise ValueError("an integer input needs whole numbers for low and high")
        if self.nominal is not None:
            self.stored(self.nominal)
        return self

    def _check_distribution(self) -> None:
        from scipy import stats  # slow to import, and most inputs are uniform

        name, parameters = self.distribution, self.model_extra or {}
        family = getattr(stats, str(name), None)
        if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
            raise ValueError(f"scipy.stats has no distribution '{name}'; try norm, lognorm, beta or poisson")
        takes = ", ".join(filter(None, [family.shapes, "loc" if is_discrete(family) else "loc, scale"]))
        numbers = all(type(x) in (int, float) for x in parameters.values())
        try:
            valid = numbers and np.isfinite(self.law.median())
        except TypeError:
            valid = False
        if not valid:
            raise ValueError(f"{name} takes the numbers {takes}, and is not defined for {parameters}")
        try:
            _ = self.truncated
        except ValueError as error:
            raise ValueError(f"{name} with {parameters} {error}") from None

    @cached_property
    def whole(self) -> bool:
        return self.integer or (bool(self.distribution) and is_discrete(self.law.dist))

    @property
    def discrete(self) -> bool:
        return self.whole or self.choices is not None

    @property
    def unit(self) -> str:
        """As it follows a number, with a space, if it is known."""
        return ""

    @property
    def law(self) -> Any:
        """The frozen SciPy distribution, before it is cut to [low, high]."""
        return _freeze(str(self.distribution), **self.model_extra or {})

    @property
    def truncated(self) -> Truncated | FarTail:
        half = 0.5 if self.whole else 0.0
        low = -np.inf if self.low is None else self.low - half
        return _truncate(self.law, low, np.inf if self.high is None else self.high + half)

    def quantile(self, below: Array, above: Array) -> Array:
        """Of the cut distribution, at probabilities given from both ends."""
        value = self.truncated.quantile(below, above)
        return np.clip(np.round(value) if self.whole else value, self.low, self.high)

    def box(self) -> tuple[float, float]:
        """The range of its stored value. A choice is stored as its place in the list."""
        if self.choices is not None:
            return 0, len(self.choices) - 1
        if self.low is not None and self.high is not None:
            return self.low, self.high
        ends = np.array([_TAIL, 1 - _TAIL])
        low, high = self.quantile(ends, 1 - ends)
        return low if self.low is None else self.low, high if self.high is None else self.high

    def uniform(self) -> "Variable":
        if self.choices is not None:
            return Variable(choices=self.choices)
        return Variable(low=self.low, high=self.high, integer=self.whole)

    def stored(self, nominal: Any) -> float:
        """A nominal value as an EV holds it. Raises `ValueError` if the input cannot take it."""
        if self.choices is not None:
            if nominal not in self.choices:
                raise ValueError(f"the nominal value must be one of {self.choices}")
            return self.choices.index(nominal)
        if (
            type(nominal) not in (int, float)
            or not np.isfinite(float(nominal))
            or (self.whole and nominal % 1)
        ):
            raise ValueError(f"the nominal value must be a {'whole ' * self.whole}number")
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        if not low <= nominal <= high:
            raise ValueError(f"the nominal value must lie in the input's range, from {low:g} to {high:g}")
        return float(nominal)

    def values(self, stored: Array) -> Array:
        """Stored values as the user wrote them."""
        if self.choices is None:
            return stored.astype(int) if self.whole else stored
        kinds = set(map(type, self.choices))
        mixed = len(kinds) > 1 and kinds != {int, float}
        choices = np.array(self.choices, dtype=object if mixed else None)
        return stored.__array_namespace__().asarray(choices)[stored.astype(int)]


@cache  # freezing takes a millisecond; kept off the model, which is pickled to workers that need no SciPy
def _freeze(name: str, /, **parameters: float) -> Any:
    from scipy import stats

    return getattr(stats, name)(**parameters)


_truncate = cache(truncate)


def _check_text(text: str) -> None:
    """Text that is surely meant as a number or a range would otherwise be fixed, and nothing searched."""
    if ends := _RANGE.fullmatch(text):
        meant = f"for a range write [{ends['low']}, {ends['high']}], without quotes"
    elif _NUMBERS.fullmatch(text):
        meant = "write a plain number such as 0.5, a range as [low, high], or a set of values as {choices: [1, 2, 3]}"
    else:
        return
    raise ValueError(f"'{text}' would be fixed text; {meant}. If it is text, write {{choices: ['{text}']}}")


class SignalVariable(Variable):
    """An input that changes over time. Each control point is drawn on its own."""

    points: int | None = Field(default=None, ge=1)
    interpolation: Interpolation | None = None
    timing: Timing | None = None

"""Which of an FMU's variables are recorded, and how they become the signals that requirements read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.ev.inputs import Inputs
from falsify.requirements.judge import Judge, texts_in
from falsify.requirements.stl.exact import SignalError, check_names
from falsify.requirements.stl.formula import Formula
from falsify.requirements.traces import INPUT
from falsify.simulators.fmu.variables import Element, Sizes, Variables, items, outline


@dataclass(frozen=True)
class Outputs:
    elements: Mapping[str, Element]
    """By the signal's name. An output that is an array is here whole."""
    as_text: frozenset[str]
    """The signals that a requirement compares with text."""

    @classmethod
    def of(cls, variables: Variables, space: Inputs, judge: Judge, sizes: Sizes) -> Self:
        """The FMU's outputs and all that the requirements read, which must exist at the least `sizes`."""
        outputs = [n for n, x in variables.declared.items() if x.causality == "output" and x.type != "String"]
        inputs = [INPUT + name for name in space.names]
        for name, formula in judge.requirements.items():
            try:
                _check(formula, variables, sizes, [*outputs, "time", *variables.declared, *inputs])
            except SignalError as error:
                raise InputError(f"In requirement '{name}': {error}") from error
        # A parameter that we set only echoes the input, and must not count as something that the model showed.
        constants = [x.name for x in space.inputs if not (x.interpolation or x.times_of)]
        inputs += [
            n for n in constants if variables[n].variable.causality in ("parameter", "structuralParameter")
        ]
        read = [name for name in judge.signals if name not in inputs]
        texts = frozenset(name for formula in judge.requirements.values() for name, _ in texts_in(formula))
        return cls({name: variables[name] for name in outputs + read if name != "time"}, texts)

    def signals(self, recorded: Mapping[tuple[str, int], Array]) -> dict[str, Array]:
        """From each variable's values over time, by its kind and value reference."""
        signals = {}
        for name, element in self.elements.items():
            place: Any = (slice(None), *element.index)
            values = recorded[element.kind, element.reference][place]
            if name in self.as_text and (labels := {n: text for text, n in items(element.variable).items()}):
                values = np.array([labels.get(number, str(number)) for number in values.tolist()])
            signals[name] = values
        return signals


def _check(formula: Formula, variables: Variables, sizes: Sizes, known: list[str]) -> None:
    found = {name: element for name in formula.signals if (element := variables.find(name))}
    for name in formula.signals:
        if (members := variables.members(name, sizes)) is not None:
            example = f", as in `{members.flat[0]}`" if members.size else ""
            raise SignalError(f"'{name}' is an array. Name one of its elements{example}.")
        if name in found and not found[name].exists(sizes):
            raise SignalError(
                f"Not every scenario has '{name}', only {outline(found[name].variable, sizes)}."
            )
    check_names(formula, dict.fromkeys([*known, *found]))
    for name, text in texts_in(formula):
        if name in found and (names := items(found[name].variable)) and text not in names:
            raise SignalError(f"'{name}' is never {text!r}. Its values are: {', '.join(names)}.")

"""The pictures of the causes' smallest examples, and the page of `falsify explain`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from falsify.analysis.examples import Example, Examples
from falsify.analysis.explanation.design import Design
from falsify.analysis.explanation.envelope.result import Envelope
from falsify.core.arrays import Array
from falsify.core.evaluations import Evaluations
from falsify.ev.composite import inputs_of
from falsify.report import causes, input_maps, scenario, sheet
from falsify.report.frames import filmed
from falsify.report.illustration import Captioned, Illustrated, Subject

SAMPLES = 400
"""Of an input signal that is drawn without a trace."""
OTHER_SIGNALS = 1
"""Beside those that the requirement reads and the cause needs."""


class Pictured(NamedTuple):
    own: scenario.Drawing | None
    """The system's own picture."""
    signals: scenario.Drawing | None
    shaded: bool
    """Whether the signals show where a requirement broke."""


def pictured(examples: Examples) -> list[Pictured]:
    """For the first causes, in order."""
    return [_picture(example, examples.search.design) for example in examples.seen]


def _picture(example: Example, design: Design) -> Pictured:
    system, own = design.problem.system, None
    subject = Subject(design.problem, example.evaluation, {}, [0], example.traces, overview=False)
    if isinstance(system, Illustrated) and example.traces:
        own = system.illustrate(subject).drawings.get(0)
    elif isinstance(film := filmed(system, example.evaluation), scenario.Drawing):
        own = film
    recorded = example.signals or subject.signals(0, "signal.")
    inputs = _needed_signals(example, design, recorded.get("time"))
    if not recorded and not inputs:
        return Pictured(own, None, shaded=False)
    broken = scenario.broken_formulas(system, example.evaluation) if recorded else []
    if (named := system.requirements.get(example.cause.requirement)) in broken:
        broken = [named]
    read = {name: recorded[name] for formula in broken for name in formula.signals if name in recorded}
    most = min(len(read | inputs) + OTHER_SIGNALS, scenario.MOST_SIGNALS)
    witness = subject.signals(0, "witness.")
    figure = scenario.signals(
        read | inputs | dict(recorded), witness, broken, scenario.tolerance(system), most
    )
    return Pictured(own, scenario.still(figure), shaded=bool(broken))


def _needed_signals(example: Example, design: Design, time: Array | None) -> dict[str, Array]:
    """The input signals that the cause needs, at these times, or else with a `time` of their own."""
    space = inputs_of(design.problem.system.space)
    names = [name for name in example.cause.inputs if design.by_name[name].spans]
    if not space or not (names := [name for name in names if name in space.names]):
        return {}
    own = {"time": (time := np.linspace(0, space.duration, SAMPLES))} if time is None else {}
    waveforms = space.arguments(example.evaluation.ev[0])
    return own | {name: np.asarray(waveforms[name](time)) for name in names}


def page(
    summary: Mapping[str, Any], examples: Examples, known: Evaluations, envelope: Envelope | None
) -> str:
    """The maps show the `known` results of the run, and those of the envelope's simulations."""
    search, rule = examples.search, envelope.rule if envelope else None
    system, shown = search.design.problem.system, known
    if envelope and len(draws := envelope.draws) and draws.latent.shape[1] == known.latent.shape[1]:
        shown = _joined(draws, known)
    overviews: Sequence[Captioned] = ()
    if isinstance(system, Illustrated) and search.design.has_place and len(known):
        overviews = system.illustrate(Subject(search.design.problem, known, {}, [], {})).overviews
    return sheet.render(
        "explain.html",
        summary=summary,
        causes=causes,
        examples=pictured(examples),
        overviews=overviews,
        maps=input_maps.draw(system, shown, search, rule),
    )


def _joined(*parts: Evaluations) -> Evaluations:
    """With the columns that all have."""
    keys = set.intersection(*(set(part.details) for part in parts))
    verdicts = [key for key in parts[0].details if key in keys and parts[0].details[key].ndim == 1]
    return Evaluations.concatenate(
        [
            replace(x, gradient=x.latent[:, :0], details={key: x.details[key] for key in verdicts})
            for x in parts
        ]
    )

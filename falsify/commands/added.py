"""A scenario that a user adds to a study by its inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from falsify.analysis.what_if import changed
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.problem import Problem
from falsify.core.scenarios import Scenarios
from falsify.ev.inputs import Inputs
from falsify.ev.waveform import Waveform
from falsify.search.encoding import encode


def added_scenario(problem: Problem, inputs: Any, seed: int) -> tuple[Array, Scenarios]:
    """Its latent point, and itself. With `system.low` and `system.high`, the inputs may be a vector."""
    space = problem.system.space
    assert isinstance(space, Inputs)
    if not isinstance(inputs, Mapping):
        names = [item.name for item in space.inputs]
        if space.named or np.shape(inputs) != (len(names),):
            wanted = "a dict by name" if space.named else f"{len(names)} numbers"
            raise InputError(f"Give the inputs as {wanted}, and not {inputs!r}.")
        inputs = dict(zip(names, inputs, strict=True))
    fixed = Scenarios(np.where(space.low == space.high, space.low, np.nan)[None], np.zeros(1, np.uint32))
    scenario = changed(fixed, space, _as_typed({"noise_seed": seed, **inputs}), None)
    for item, columns in zip(space.inputs, space.columns, strict=True):
        if np.isnan(scenario.ev[0, columns]).any():
            raise InputError(f"The input '{item.name}' has no value. An added result needs them all.")
    latent, found = encode(problem, scenario.ev)
    if (reason := space.out_of_range(scenario.ev)[0]) or not found[0]:
        raise InputError(f"These inputs are not among the study's: {reason or 'its prior cannot give them'}.")
    return latent, scenario


def _as_typed(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """A signal may be as a trial gave it."""
    plain: dict[str, Any] = {}
    for name, value in inputs.items():
        if isinstance(value, Waveform):
            plain |= {} if value.inner_times is None else {f"{name}.time": value.inner_times.tolist()}
            value = value.values
        plain[name] = np.asarray(value, dtype=object).tolist() if np.ndim(value) else np.asarray(value).item()
    return plain

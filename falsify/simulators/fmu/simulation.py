"""The loops that take an initialised FMU through time. Each returns early if the model asks to end."""

import bisect
import itertools
from contextlib import ExitStack

import numpy as np

from falsify.simulators.fmu.experiment import Experiment
from falsify.simulators.fmu.instance import Instance, Recorder
from falsify.simulators.fmu.solvers import Cvode, Equations, FixedStep
from falsify.simulators.fmu.stimulus import Stimulus

MAX_EVENTS = 10_000
"""State events between two regular samples. A model that chatters would have no end of them."""


def co_simulate(instance: Instance, experiment: Experiment, stimulus: Stimulus, recorder: Recorder) -> None:
    interpolates = instance.version == 2 and instance.description.coSimulation.canInterpolateInputs
    instance.unit.exitInitializationMode()
    recorder.sample(experiment.start)
    for time, target in itertools.pairwise(experiment.times(np.array(stimulus.jumps)).tolist()):
        stimulus.jump(time)
        stimulus.write_smooth(time)
        if interpolates:
            stimulus.write_slopes(time, target)
        ended = instance.do_step(time, experiment.step if experiment.constant_step else target - time)
        recorder.sample(target if ended is None else ended)
        if ended is not None:
            return


def integrate(instance: Instance, experiment: Experiment, stimulus: Stimulus, recorder: Recorder) -> None:
    """Model exchange. An event is sampled twice at the same time: before it and after."""
    equations = Equations(instance, stimulus.write_smooth)
    instance.unit.exitInitializationMode()
    with ExitStack() as cleanup:
        adaptive = experiment.solver == "cvode"
        solver = Cvode(equations, experiment, cleanup) if adaptive else FixedStep(equations, experiment)
        _integrate(instance, experiment, stimulus, recorder, equations, solver)


def _integrate(
    instance: Instance,
    experiment: Experiment,
    stimulus: Stimulus,
    recorder: Recorder,
    equations: Equations,
    solver: Cvode | FixedStep,
) -> None:
    unit, slack, time = instance.unit, experiment.slack, experiment.start
    reports_steps = instance.description.modelExchange.needsCompletedIntegratorStep
    corners = [*(corner for corner in stimulus.corners if corner < experiment.stop), experiment.stop]
    scheduled = instance.finish_event(time)
    recorder.sample(time)
    restart, signs, limit = True, list[bool](), time
    for sample in experiment.times(np.array(corners))[1:].tolist():
        events = 0
        while time < sample - slack:
            if scheduled is None:
                return
            if restart:
                corner = corners[bisect.bisect(corners, time + slack)]
                limit = scheduled if time < scheduled <= corner + slack else corner
                solver.restart(time, limit)
                signs = equations.signs()
            time, crossed = solver.advance(time, limit if limit <= sample + slack else sample)
            crossed = crossed or equations.signs() != signs
            asked, ended = unit.completedIntegratorStep() if reports_steps else (False, False)
            recorder.sample(time)
            if ended:
                return
            restart = time >= limit - slack
            if crossed or asked or time >= scheduled or stimulus.jumps_by(time):
                if (events := events + crossed) > MAX_EVENTS:
                    raise RuntimeError(f"The model chatters, with over {MAX_EVENTS:,} events in one step.")
                unit.enterEventMode()
                stimulus.jump(time)
                scheduled, restart = instance.finish_event(time), True
                recorder.sample(time)

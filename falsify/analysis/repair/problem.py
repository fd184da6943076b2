"""One problem under many settings of its controller, without compiling or starting it for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import ValidationError
from threadpoolctl import ThreadpoolController

from falsify.analysis.distinct import distinct
from falsify.analysis.repair.nominal import Allowance
from falsify.analysis.repair.parameters import Parameter, Values, with_values
from falsify.core.abilities import Tunable, TunedByCall
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome, error_message
from falsify.core.problem import Problem, noise_seeds
from falsify.core.scenarios import Scenarios
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.execution.pipeline import Pipeline


@dataclass
class TunableProblem:
    settings: Settings
    problem: Problem
    parameters: Sequence[Parameter]
    allowances: dict[str, Allowance]
    run_search: Callable[[Problem, int], Evaluations]
    """The user's own search, with a given seed."""
    progress: Callable[[int], None]
    simulations: int = 0
    last_error: str = ""

    def __post_init__(self) -> None:
        self.original: Values = {parameter.path: parameter.original for parameter in self.parameters}
        self._system, self._values = self.problem.system, self.original
        self._threads = ThreadpoolController()
        # Compiled code needs whole numbers, which are often sizes, as constants.
        self.recompiles = self._system.differentiable and any(p.integer for p in self.parameters)
        if self._system.differentiable and self._system.runs_user_code and not self.recompiles:
            try:
                self._tune(self.original)
                self.simulate(self.original, self.draw(np.random.default_rng(0), 1))
            except InputError:  # It branches on a value. Any other fault is met again in the next simulation.
                self.recompiles = True
                self._rebuild(self.original)

    def system(self, values: Values) -> System:
        """Good until the next call. Raises `ValidationError` for values that the controller refuses."""
        if values != self._values:
            if self._system.runs_user_code and not self.recompiles:
                self._tune(values)
            else:
                self._rebuild(values)
            self._values = values
        return self._system

    def draw(self, rng: np.random.Generator, count: int) -> Scenarios:
        prior = self.problem.prior
        return Scenarios(prior.decode(prior.sample(rng, count)), noise_seeds(rng, count))

    def simulate(self, values: Values, scenarios: Scenarios) -> Evaluations:
        """With each measure of `allowances` among the details."""
        system = self.system(values)
        assert isinstance(system, Tunable)
        results = system.measure(scenarios.ev, scenarios.noise_seed, list(self.allowances))
        return self._counted(scenarios.with_results(results, system.threshold))

    def simulate_each(self, candidates: Sequence[Values], scenarios: Scenarios) -> list[Evaluations | None]:
        """None for a setting that the controller refuses. Workers go on to the next while one's last scenarios end."""
        system, names = self._system, list(self.allowances)
        if system.concurrency == 1 or system.differentiable or not isinstance(system, TunedByCall):
            return [self._attempt(values, scenarios) for values in candidates]

        def work(values: Values, rows: slice) -> Evaluations:
            part, tuning = scenarios[rows], {path[1:]: value for path, value in values.items()}
            return part.with_results(
                system.measure_tuned(tuning, part.ev, part.noise_seed, names), system.threshold
            )

        with Pipeline[Evaluations](system) as pipeline:
            for values in candidates:
                pipeline.add(partial(work, values), 0, len(scenarios))
            found = Evaluations.concatenate(list(map(self._counted, pipeline)))
        return [found[first : first + len(scenarios)] for first in range(0, len(found), len(scenarios))]

    def search(self, values: Values, rng: np.random.Generator) -> Evaluations:
        problem = Problem(self.system(values), self.problem.prior)
        return self._counted(self.run_search(problem, int(rng.integers(2**63))))

    def distinct_failures(self, found: Evaluations) -> Scenarios:
        return self.distinct(Scenarios(found.ev, found.noise_seed)[found.failed])

    def distinct(self, scenarios: Scenarios) -> Scenarios:
        return scenarios[distinct(self.problem.system.space.unit(scenarios.ev))]

    def count(self, simulations: int) -> None:
        self.simulations += simulations
        self.progress(self.simulations)

    def close(self) -> None:
        self._system.close()

    def _attempt(self, values: Values, scenarios: Scenarios) -> Evaluations | None:
        try:
            return self.simulate(values, scenarios)
        except ValidationError as error:
            self.last_error = error.errors()[0]["msg"].removeprefix("Value error, ")
            return None

    def _tune(self, values: Values) -> None:
        """The user's code keeps its processes. Compiled code takes floats, and an int would compile it again."""
        assert isinstance(self._system, Tunable)
        compiled = self._system.differentiable
        self._system.tune({path[1:]: float(value) if compiled else value for path, value in values.items()})

    def _rebuild(self, values: Values) -> None:
        """As a run with these overrides would. A built-in system's compiled code serves again."""
        settings = with_values(self.settings, values)
        with self._threads.limit(limits=1, user_api="blas"):  # Threads only spin on such small matrices.
            system = settings.system.build(settings)
        self._system.close()
        self._system = system

    def _counted(self, evaluations: Evaluations) -> Evaluations:
        self.count(len(evaluations))
        if (errored := evaluations.outcome == Outcome.ERRORED).any():
            self.last_error = error_message(evaluations.details, int(errored.argmax()))
        return evaluations

"""One problem under many settings of its controller, without compiling or starting it for each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from falsify.analysis.distinct import distinct
from falsify.analysis.repair.nominal import Allowance
from falsify.analysis.repair.parameters import Parameter, Values, with_values
from falsify.core.abilities import Tunable
from falsify.core.arrays import Array
from falsify.core.errors import InputError
from falsify.core.evaluations import Evaluations, Outcome, error_message
from falsify.core.problem import Problem, noise_seeds
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.simulators.black_box import BlackBox

Search = Callable[[Problem, int], Evaluations]
"""The user's own search, with a given seed."""


class Scenarios(NamedTuple):
    ev: Array
    noise_seed: Array

    @property
    def size(self) -> int:
        return len(self.ev)

    def take(self, rows: Array | slice) -> "Scenarios":
        return Scenarios(self.ev[rows], self.noise_seed[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Tried(NamedTuple):
    cost: Array
    outcome: Array
    measures: Array
    """(n, allowances)"""
    stalled: Array
    """Where the car stopped short: better than a crash, but no way past."""

    def take(self, rows: Array | slice) -> "Tried":
        return Tried(*(column[rows] for column in self))

    @property
    def failed(self) -> Array:
        return self.outcome == Outcome.FAILED

    @property
    def passed(self) -> Array:
        return self.outcome == Outcome.PASSED


class Bench:
    def __init__(
        self,
        settings: Settings,
        problem: Problem,
        parameters: Sequence[Parameter],
        allowances: dict[str, Allowance],
        search: Search,
        progress: Callable[[int], None],
    ) -> None:
        self.settings, self.problem, self.parameters, self.allowances = (
            settings,
            problem,
            parameters,
            allowances,
        )
        self.original: Values = {parameter.path: parameter.original for parameter in parameters}
        self.simulations, self.last_error = 0, ""
        self._search, self._progress, self._threads = search, progress, ThreadpoolController()
        self._system, self._values = problem.system, self.original
        self.in_place = not any(parameter.integer for parameter in parameters) or not self._compiles_own_code
        """False if the user's JAX code needs the values as constants, and is compiled for each setting."""
        if self.in_place and self._compiles_own_code:
            try:
                self._system = self._changed(self.original)
                self._measure(self.draw(np.random.default_rng(0), 1))
            except InputError:  # If the fault lies elsewhere, the first simulation meets it again.
                self.in_place = False
                self._system.close()
                self._system = settings.system.build(settings)

    def draw(self, rng: np.random.Generator, count: int) -> Scenarios:
        prior = self.problem.prior
        return Scenarios(prior.decode(prior.sample(rng, count)), noise_seeds(rng, count))

    def system(self, values: Values) -> System:
        """Good until the next call. Raises `ValidationError` for values that the controller refuses."""
        if values != self._values:
            system = self._changed(values)
            if system is not self._system:
                self._system.close()
            self._system, self._values = system, values
        return self._system

    def attempt(self, values: Values, scenarios: Scenarios) -> Tried:
        self.system(values)
        return self._measure(scenarios)

    def search(self, values: Values, rng: np.random.Generator) -> Evaluations:
        found = self._search(Problem(self.system(values), self.problem.prior), int(rng.integers(2**63)))
        self.count(len(found))
        self._note_errors(found.outcome, found.details)
        return found

    def distinct_failures(self, found: Evaluations) -> Scenarios:
        return self.distinct(Scenarios(found.ev, found.noise_seed).take(found.failed))

    def distinct(self, scenarios: Scenarios) -> Scenarios:
        return scenarios.take(distinct(self.problem.system.space.unit(scenarios.ev)))

    def count(self, simulations: int) -> None:
        self.simulations += simulations
        self._progress(self.simulations)

    def close(self) -> None:
        self._system.close()

    @property
    def recompiles(self) -> bool:
        """A built-in controller's whole numbers are sizes."""
        sizes = any(p.integer and len(p.path) == 2 for p in self.parameters)
        return sizes or not self.in_place

    @property
    def _compiles_own_code(self) -> bool:
        return getattr(self.settings.controller or self.settings.system, "backend", None) == "jax"

    def _changed(self, values: Values) -> System:
        """A built-in system is built anew, as a run with these overrides would: its compiled code serves again."""
        first = self.problem.system
        if self.in_place and self._compiles_own_code:
            values = {path: float(value) for path, value in values.items()}
        if self.in_place and first.runs_user_code and isinstance(first, Tunable):
            first.tune({path[1:]: value for path, value in values.items()})
            return first
        settings = with_values(self.settings, values)
        with self._threads.limit(limits=1, user_api="blas"):  # Threads only spin on such small matrices.
            return settings.system.build(settings)

    def _measure(self, scenarios: Scenarios) -> Tried:
        if not isinstance(self._system, BlackBox):  # A black box starts once it knows what to measure.
            self._system.prepare(gradient=False)
        assert isinstance(self._system, Tunable)
        results = self._system.measure(*scenarios, list(self.allowances))
        outcome = results.outcome(self._system.threshold)
        self.count(scenarios.size)
        self._note_errors(outcome, results.details)
        measures = np.array([results.details[name] for name in self.allowances], dtype=float)
        stalled = (outcome <= Outcome.FAILED) & (np.asarray(results.details.get("cause", "")) == "stall")
        return Tried(results.cost, outcome, measures.reshape(-1, scenarios.size).T, stalled)

    def _note_errors(self, outcome: Array, details: Any) -> None:
        for row in np.flatnonzero(outcome == Outcome.ERRORED)[:1]:
            self.last_error = error_message(details, row)

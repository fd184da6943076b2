"""What the built-in systems share: a loop gives signals, and requirements judge them."""

import threading
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Self

import jax
import numpy as np

from falsify.closed_loop.custom import Custom
from falsify.closed_loop.disturbances import Disturbances
from falsify.closed_loop.runners import Rows, Runner, UserRunner
from falsify.closed_loop.world import Loop, Monitor, Scenario, World
from falsify.core.abilities import Variation
from falsify.core.arrays import Array
from falsify.core.controller import Observation
from falsify.core.errors import InputError
from falsify.core.evaluations import Results
from falsify.core.nested import KeyPath
from falsify.core.section import Choice
from falsify.core.settings import Settings
from falsify.core.system import System
from falsify.ev.composite import Composite, scene_of
from falsify.execution.compiled import differentiated
from falsify.execution.executor import choose_executor
from falsify.requirements.judge import Judge, texts_in
from falsify.requirements.settings import defaults_of, in_force
from falsify.requirements.stl.exact import SignalError, check_names
from falsify.requirements.stl.formula import Formula
from falsify.requirements.verdicts import Verdicts

_CONSTANTS = ("time", "threshold")
_PYTHON_STEP_SECONDS = 5e-4
"""Roughly what a call of a Python controller takes."""
_NOT_FINITE = "An action of the controller, or the state that followed, is not a finite number."


def rms_rate(values: Array, dt: float) -> Array:
    """Of signals (n, T), the root mean square of their change per second."""
    return np.sqrt(np.mean(np.diff(values, axis=1) ** 2, axis=1)) / dt


class ClosedLoop(System):
    """A built-in system. Subclasses say how EVs become scenarios, and outputs results.

    `system.threshold` is a term of the default requirements, so that it means nothing to one that a user adds.
    The cost is the threshold less the least robustness, which by default is the case's own measure of failure.
    """

    allowances: Mapping[str, str] = MappingProxyType({})
    signals: tuple[str, ...] = ()
    """Those that the world gives."""
    pass_fail_only: tuple[str, ...] = ()
    """The default requirements that enter the cost only when they fail, since their margins would mask it."""
    outputs: tuple[str, ...] = ("cost", "guide")
    drawn: tuple[str, ...] = ("position", "heading", "moment")
    """The outputs that a trace keeps."""
    measured: tuple[str, ...] = ()
    """The further outputs that `performance` reads."""
    holds_path = False
    """Whether gradients are the world's `held_gradient`, which ignores how the controller would react."""

    def __init__(self, settings: Settings, world: World, controller: Any, chunk: int, **options: Any) -> None:
        self.world, self.controller = world, controller
        texts = self.requirement_texts(settings)
        self.judge = Judge.parse(texts, threshold=0.0)
        self.requirements = self.judge.requirements
        for name, formula in self.requirements.items():
            try:
                self._check_requirement(formula)
            except SignalError as error:
                raise InputError(f"In requirement '{name}': {error}") from error
        defaults = defaults_of(settings.system)
        own = tuple(text for name, text in texts.items() if text != defaults.get(name))
        self.itemised = bool(own)
        self.holds_path &= not own  # The user's requirements may read what only the controller changes.
        read = tuple(name for name in self.judge.signals if name not in _CONSTANTS)
        self.monitor = Monitor(self.threshold, read, own, not own or len(own) < len(texts), world.dt)

        self.disturbances = self.disturbances_in(world)
        runner = Runner(
            Loop(world, controller, self.monitor, self.disturbances), chunk, settings.workers, **options
        )
        self.runs_user_code = isinstance(controller, Custom)
        self.differentiable = not self.runs_user_code or controller.compiled
        self.stochastic |= self.runs_user_code  # It may use its key.
        self.run: Runner | UserRunner = runner
        if self.runs_user_code:
            # Compiled code runs on all cores in one process.
            processes = None if controller.compiled else settings.workers
            executor = choose_executor("controller", settings, [controller.factory.source], processes)
            self.run = UserRunner(runner, controller, executor)
            self.concurrency = executor.workers or 1
        self.width, self._judging = self.run.width, threading.Lock()
        if not self.differentiable:
            self.seconds = max(self.seconds, _PYTHON_STEP_SECONDS * world.steps)

    @classmethod
    def build(cls, config: Choice, settings: Settings) -> Self:
        """A case's own class takes the settings alone, since it needs those of its controller and EV too."""
        return cls(settings)  # type: ignore[call-arg]

    @property
    def gives_gradient(self) -> bool:
        return self.differentiable or self.holds_path

    @property
    def scene(self) -> Any:
        """The case's own space, without the disturbances. `context` takes its EVs."""
        return scene_of(self.space)

    def disturbances_in(self, world: Any) -> Disturbances | None:
        if not isinstance(self.space, Composite):
            return None
        inputs, example = self.space.inputs, self.scenarios(self.example(), np.zeros(1))
        scenario = {name: rows[0] for name, rows in example.items()} | {"inputs": inputs.low}

        def first_seen(scenario: Scenario) -> Observation:
            now = Disturbances(inputs, world.dt, (), None, None).at(scenario, 0)
            return world.observe(world.begin(now), now, jax.numpy.array(0))

        return Disturbances.of(inputs, world, jax.eval_shape(first_seen, scenario))

    def _check_requirement(self, formula: Formula) -> None:
        check_names(formula, [*self.signals, *_CONSTANTS])
        if not set(formula.signals) - set(_CONSTANTS):
            raise SignalError(
                f"It reads nothing from the simulation, which gives: {', '.join(self.signals)}."
            )
        if texts := texts_in(formula):
            raise SignalError(f"'{texts[0][0]}' holds numbers, so it cannot be compared with text.")

    def requirement_texts(self, settings: Settings) -> dict[str, str]:
        """With none, scenarios are judged by the world's own cost."""
        return in_force(settings.system.requirements)

    @abstractmethod
    def example(self) -> dict[str, Array]:
        """One scenario's `context`, with any values, to compile for."""

    def context(self, ev: Array, variation: Variation) -> dict[str, Array]:
        """The scenarios' arrays, other than their seeds and noise."""
        return {"ev": ev}

    def situation(self, ev: Array, variation: Variation) -> dict[str, Array]:
        """The `context` of whole EVs, with the values of their disturbances."""
        if not isinstance(self.space, Composite):
            return self.context(ev, variation)
        scene, inputs = self.space.split(ev)
        return self.context(scene, variation) | {"inputs": inputs}

    def undisturbed(self, context: Rows) -> dict[str, Array]:
        """One scenario's context, with the disturbances at their nominal values."""
        return {**context, "inputs": self.disturbances.nominal} if self.disturbances else dict(context)

    def out_of_range(self, ev: Array) -> Array:
        if not isinstance(self.space, Composite):
            return self.scene_out_of_range(ev)
        scene, inputs = self.space.split(ev)
        reasons = self.scene_out_of_range(scene)
        return np.where(reasons == "", self.space.inputs.out_of_range(inputs), reasons)

    def scene_out_of_range(self, ev: Array) -> Array:
        return np.full(len(ev), "")

    def conclude(self, results: Results, context: Rows, outputs: Rows) -> Results:
        """Add what only this system knows."""
        return results

    def performance(self, outputs: Rows) -> dict[str, Array]:
        """Each measure of `allowances`, for each scenario."""
        return {}

    def careful(self, ev: Array, noise_seed: Array) -> Results | None:
        """The witness, if the case has one. It knows only the default requirements."""
        return None

    def witness(self, ev: Array, noise_seed: Array) -> Results | None:
        return None if self.itemised else self.careful(ev, noise_seed)

    def prepare(self, gradient: bool) -> None:
        self.run.prepare(
            self.scenarios(self.undisturbed(self.example()), np.zeros(1)), gradient and not self.holds_path
        )
        self.width = self.run.width

    def close(self) -> None:
        self.run.close()

    def tune(self, tuning: Mapping[KeyPath, float]) -> None:
        """From now on the user's controller has these values, by paths that start with "params"."""
        assert isinstance(self.run, UserRunner)
        self.run.tune({path[1:]: value for path, value in tuning.items()})

    @staticmethod
    def scenarios(context: Rows, noise_seed: Array, noise: float = 0.0) -> dict[str, Array]:
        return {
            **context,
            "noise_seed": noise_seed.astype(np.uint32),
            "noise": np.full(len(noise_seed), noise),
        }

    def simulate(self, ev: Array, noise_seed: Array, gradient: bool = False) -> Results:
        return self.results(self.situation(ev, Variation()), noise_seed, gradient=gradient)

    def simulate_monitored(self, ev: Array, noise_seed: Array) -> Results:
        return self.results(self.situation(ev, Variation()), noise_seed, monitored=True)

    def vary(self, ev: Array, noise_seed: Array, variation: Variation) -> Results:
        return self.results(self.situation(ev, variation), noise_seed, variation.noise)

    def measure(self, ev: Array, noise_seed: Array, names: Sequence[str]) -> Results:
        if unknown := [name for name in names if name not in self.allowances]:
            known = ", ".join(self.allowances) or "its cost"
            raise InputError(f"keep.{unknown[0]}: this system measures only {known}.")
        return self.results(self.situation(ev, Variation()), noise_seed, measuring=True)

    def trace(self, ev: Array, noise_seed: Array) -> Rows:
        keys = self.drawn
        outputs = self.judged_outputs(self.scenarios(self.situation(ev, Variation()), noise_seed), keys)
        return {key: outputs[key] for key in keys} | {"dt": np.full(len(ev), self.world.dt)}

    def results(
        self,
        context: Rows,
        noise_seed: Array,
        noise: float = 0.0,
        gradient: bool = False,
        measuring: bool = False,
        monitored: bool = False,
    ) -> Results:
        keys = self.outputs + self.measured if measuring else self.outputs
        keys += ("predicates",) * monitored
        held = gradient and self.holds_path
        keys += ("held_gradient",) * held
        outputs = self.judged_outputs(self.scenarios(context, noise_seed, noise), keys, gradient and not held)
        details = {key: outputs[key] for key in self.judge.columns(self.judge.blank(0, monitored))}
        if measuring:
            details |= self.performance(outputs)
        guide = outputs["guide"].astype(float)
        slope = outputs.get("held_gradient" if held else "gradient")
        if held and "inputs" in context:  # Disturbances act only by changing the path.
            slope = differentiated({"ev": slope, "inputs": np.zeros_like(context["inputs"])})
        results = Results(outputs["judged_cost"], guide, slope, details=details)
        results = self.conclude(results, context, outputs)
        # A contact that no requirement forbids still ended the scenario, before the others were tested in full.
        cut_short = outputs["contact"] & (results.cost <= self.threshold)
        return replace(results, unconverged=results.unconverged | cut_short)

    def judged_outputs(
        self, scenarios: Rows, keys: Collection[str], gradient: bool = False, steps: int | None = None
    ) -> dict[str, Array]:
        """These outputs of the loop, with the judge's columns and the `judged_cost`.

        The key `predicates` asks the judge for those too.
        """
        wanted = {*keys, "cost", "signals", "last", "contact"} - {"predicates"}
        outputs = self.run(scenarios, wanted, gradient, steps)
        with self._judging:  # The judge remembers the last trace's time stamps.
            cost, verdicts = outputs["cost"].astype(float), self._verdicts(outputs, "predicates" in keys)
        if self.requirements:
            cost = self._cost(verdicts)
            # A trace that a contact left too short for a requirement is no error.
            cost[outputs["contact"] & np.isfinite(outputs["cost"]) & np.isnan(cost)] = self.threshold
        for row in np.flatnonzero(~np.isfinite(outputs["cost"])).tolist():
            verdicts.messages[row] = ("message" in outputs and outputs["message"][row]) or _NOT_FINITE
        columns = self.judge.columns(verdicts)
        for result in (columns[f"result.{name}"] for name in self.requirements):
            result[(result == "errored") & np.isfinite(cost)] = "vacuous"
        return outputs | columns | {"judged_cost": cost}

    def worst_broken(self, outputs: Rows, causes: Mapping[str, str]) -> Array:
        """The requirement with the least robustness in each scenario, by the name in `causes` if it has one."""
        margins = [outputs[f"robustness.{name}"] for name in self.requirements]
        names = np.array([causes.get(name, name) for name in self.requirements])
        return names[np.nan_to_num(margins, nan=np.inf).argmin(axis=0)]

    def _cost(self, verdicts: Verdicts) -> Array:
        scored = [name not in self.pass_fail_only for name in self.requirements]
        margin = verdicts.robustness[:, scored].min(axis=1) if any(scored) else -verdicts.cost
        # A tie's margin is too small to show in the sum, and must still be a cost above the threshold.
        failing = np.maximum(self.threshold + verdicts.cost, np.nextafter(self.threshold, np.inf))
        return np.where(verdicts.cost <= 0, self.threshold - margin, failing)

    def _verdicts(self, outputs: Rows, monitored: bool) -> Verdicts:
        """Each trace is judged up to where its scenario ended."""
        verdicts, sound = self.judge.blank(len(outputs["cost"]), monitored), np.isfinite(outputs["cost"])
        if not self.requirements:
            return verdicts
        for last in np.unique(outputs["last"][sound]).tolist():
            rows = np.flatnonzero(sound & (outputs["last"] == last))
            signals = outputs["signals"][rows, :, : last + 1].astype(float).swapaxes(0, 1)
            trace = dict(zip(self.monitor.signals, signals, strict=True))
            trace["time"] = self.world.dt * np.arange(last + 1)
            constants = {"threshold": np.full(len(rows), self.threshold)}
            try:
                verdicts.put(rows, self.judge(trace, len(rows), constants, monitored))
            except SignalError as error:
                raise InputError(str(error)) from error
        return verdicts

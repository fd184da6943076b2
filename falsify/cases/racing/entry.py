"""A team's entry: their controller and their car, and the settings that follow from how the controller is called."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from falsify.cases.racing.gym_racer import STEP, Adapter, GymRacer, Interface, interface_of
from falsify.cases.racing.settings import RaceConfig
from falsify.closed_loop import program
from falsify.closed_loop.custom import Custom
from falsify.closed_loop.settings import CustomControllerConfig, LidarConfig, ProgramControllerConfig
from falsify.core.errors import InputError
from falsify.core.nested import KeyPath, merged, replaced
from falsify.core.reference import is_live
from falsify.core.settings import Settings
from falsify.execution.executor import choose_executor
from falsify.execution.user_code import blaming, require_file
from falsify.readers.files import given_by, read_text
from falsify.vehicles.parameters import with_parameters
from falsify.vehicles.single_track import VEHICLES, Vehicle

GYM_STEP, GYM_BEAMS = 0.01, 1080
USUAL_STEP, USUAL_STEPS = 0.05, 100
MOST_YAML = 1_000_000
COMMANDS = ("steer", "speed")


def for_the_gym(controller: Any) -> bool:
    """Whether a settled controller commands a speed, and by default gets what the F1Tenth gym gives."""
    if isinstance(controller, CustomControllerConfig):
        return controller.method not in (None, STEP)
    return isinstance(controller, ProgramControllerConfig)


def has_own_process(controller: Any) -> bool:
    """Of the user's class. An object that the Python API was given runs where it is."""
    return (
        isinstance(controller, CustomControllerConfig)
        and controller.isolate
        and not is_live(controller.source)
    )


def settled(settings: Settings) -> Settings:
    """With the defaults that depend on the controller filled in. A worker may have to look at its class."""
    config, controller = settings.system, settings.controller
    if isinstance(controller, LidarConfig):
        scans = isinstance(controller, ProgramControllerConfig)
        if isinstance(controller, CustomControllerConfig):
            method, scans = _interface(settings)
            controller = controller.model_copy(update={"method": method})
        if controller.beams is None:
            controller = controller.model_copy(update={"beams": GYM_BEAMS * scans})
    gym = for_the_gym(controller)
    dt, model = config.dt or (GYM_STEP if gym else USUAL_STEP), config.model or ("gym" if gym else "pacejka")
    filled = {
        "dt": dt,
        "steps": config.steps or (round(USUAL_STEPS * USUAL_STEP / dt) if gym else USUAL_STEPS),
        "model": model,
        "contact": config.contact or ("axles" if model == "gym" else "body"),
    }
    return settings.model_copy(update={"system": config.model_copy(update=filled), "controller": controller})


def _interface(settings: Settings) -> Interface:
    config = settings.controller
    if config.method == STEP or (config.backend == "jax" and not config.method):
        return Interface(STEP)
    if config.backend == "jax":
        raise InputError("A racer for the gym runs in Python. Leave out controller.backend=jax.")
    if config.method and config.beams is not None:  # It is checked as it is made.
        return Interface(config.method)
    require_file(config.source)
    executor = choose_executor("controller", settings, [config.source], None)
    return executor.call(partial(interface_of, config, params_of(config)), [])


def facts(settings: Settings, world: Any, vehicle: str, own_walls: bool) -> dict[str, float | str]:
    config, controller, facts = settings.system, settings.controller, dict[str, float | str]()
    changed = [
        f"{name}={value:g}"
        for name, value in world.car._asdict().items()
        if value != getattr(VEHICLES[vehicle], name)
    ]
    if config.car:
        facts["car"] = ", ".join(changed) or f"the same as {vehicle}"
    if for_the_gym(controller):
        if isinstance(controller, CustomControllerConfig):
            facts["called_as"] = (
                f"{controller.method}, for {' and '.join(controller.returns or COMMANDS[::-1])}"
            )
        lidar = f"{controller.beams} beams over {controller.field_of_view:g} rad and {world.scan_range:g} m"
        facts |= {"rate": f"{1 / config.dt:g} Hz", "lidar": lidar if controller.beams else "none"}
    if for_the_gym(controller) or config.model == "gym":
        overhang = (world.car.length - world.contact_length) / 2 - world.contact_margin
        unseen = f" (the nose and tail may reach {overhang:.2f} m into walls and obstacles)"
        facts |= {
            "model": config.model,
            "contact": config.contact + unseen * (overhang > 0),
            "walls": "the map's" if own_walls else "the lane's edges",
        }
    return facts


def params_of(config: CustomControllerConfig) -> dict[str, Any]:
    """Those that are given override those in the files."""
    files = config.param_files.items()
    read = {name: _read_mapping(path, f"controller.param_files.{name}") for name, path in files}
    return merged(read, config.params)


def car_of(config: RaceConfig, vehicle: str) -> Vehicle:
    if isinstance(config.car, Path):
        given = _read_mapping(config.car, "system.car")
        return with_parameters(VEHICLES[vehicle], given, f"system.car: {config.car}", strict=False)
    return with_parameters(VEHICLES[vehicle], config.car or {}, "system.car", strict=True)


def _read_mapping(path: Path, key: str) -> Any:
    with given_by(key):
        text = read_text(path, MOST_YAML)
        with blaming(f"{path} is not YAML:"):
            content = OmegaConf.to_container(OmegaConf.create(text))
        if not isinstance(content, dict):
            raise InputError(f"{path} must hold `key: value` lines, not a list.")
    return content


@dataclass(eq=False)
class RacerFactory:
    """As `falsify.closed_loop.custom.Factory`, for a class that was written for the gym."""

    config: CustomControllerConfig
    params: Mapping[str, Any]
    dt: float
    points: int
    moving: bool

    @property
    def source(self) -> str:
        return self.config.source

    def __call__(self, tuned: dict[KeyPath, float]) -> Adapter:
        racer = GymRacer(self.config, replaced(self.params, tuned))
        timeout = self.config.step_timeout if has_own_process(self.config) else None
        return Adapter(racer, self.dt, self.points, self.moving, timeout)

    def check(self) -> None:
        interface_of(self.config, self.params)
        with blaming(f"Cannot build {self.source}(**controller.params):"):
            self({})


def controller_of(config: Any, setup: Any, moving: bool) -> Any:
    """From settled settings."""
    if isinstance(config, ProgramControllerConfig):
        return program.build(config, setup, COMMANDS)
    if not for_the_gym(config):
        return config.build(setup)
    factory = RacerFactory(config, params_of(config), setup.dt, len(setup.course.line), moving)
    return Custom({}, factory, False, (2,))

"""Sound systems of every kind, and ordinary ways to break them.

Each brakes or steers by the same `control.py`, whose gain is in `weights.txt`.
"""

import sys
from typing import NamedTuple

CONTROL = """\
import os, sys, time
def act(wanted):
    gain = float(open("weights.txt").read())
    return gain * wanted
"""
BRAKING = """\
from control import act
def simulate(gap, speed, reaction=0.2):
    time, gaps = [0.1 * step for step in range(51)], []
    for now in time:
        gaps.append(gap)
        speed -= 0.1 * act(2 * speed) * (now >= reaction)
        gap = gap - 0.1 * speed
    return {"time": time, "gap": gaps}
"""
COST = (
    BRAKING
    + "def cost(gap, speed, reaction=0.2):\n    return 1 - simulate(gap, speed, reaction)['gap'][-1]\n"
)
PROGRAM = (
    BRAKING
    + """\
import json, sys
request = json.load(sys.stdin)
print(json.dumps(simulate(**request["inputs"], **request["kwargs"])))
"""
)
GYMNASIUM = """\
import gymnasium, numpy as np
from control import act
class Road(gymnasium.Env):
    dt = 0.1
    observation_space = action_space = gymnasium.spaces.Box(-1e3, 1e3, (1,), float)
    def __init__(self, reaction): self.reaction = reaction
    def reset(self, seed=None, options=None):
        self.gap, self.speed, self.steps = options["gap"], options["speed"], 0
        return np.array([self.speed]), self.info()
    def step(self, action):
        self.speed -= 0.1 * float(action) * (0.1 * self.steps >= self.reaction)
        self.gap, self.steps = self.gap - 0.1 * self.speed, self.steps + 1
        return np.array([self.speed]), 0.0, False, self.steps >= 51, self.info()
    def info(self): return {"gap": self.gap}
def policy(observation):
    return act(2 * observation[0])
"""
FMU = """\
import os, sys
from pythonfmu import Fmi2Causality as Is, Fmi2Slave, Fmi2Variability, Real
class Road(Fmi2Slave):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.gap, self.speed, self.start, self.reaction = 0.0, 0.0, 0.0, 0.0
        self.register_variable(Real("gap", causality=Is.output))
        for name in ("start", "speed", "reaction"):
            self.register_variable(Real(name, causality=Is.parameter, variability=Fmi2Variability.fixed))
    def exit_initialization_mode(self):
        self.gap = self.start
    def do_step(self, time, step):
        exec(open("control.py").read(), code := {})
        self.speed -= step * code["act"](2 * self.speed) * (time >= self.reaction)
        self.gap -= step * self.speed
        return True
"""
CONTROLLERS = """\
from control import act
def follower(gap, ego_speed, lead_speed):
    return act(-8.0 + 0 * gap)
class Tracker:
    def __init__(self, setup): self.dt = setup.dt
    def reset(self, seen): return None
    def step(self, memory, seen):
        xp = seen["path"].__array_namespace__()
        dx, dy = seen["path"][seen["step"] + 1] - xp.stack([seen["x"], seen["y"]])
        ahead = dx * xp.cos(seen["heading"]) + dy * xp.sin(seen["heading"])
        left = dy * xp.cos(seen["heading"]) - dx * xp.sin(seen["heading"])
        return (left, act(ahead / self.dt - seen["speed"] + 2) - 2), None
class Planner(Tracker):
    def step(self, memory, seen): return (act(1.1781), 0.3927), None
class Racer:
    def __init__(self, setup): self.line, self.wheelbase = setup.course.line, setup.vehicle.wheelbase
    def reset(self, seen): return None
    def step(self, memory, seen):
        import numpy as np
        dx, dy = self.line[(int(seen["track_index"]) + 6) % len(self.line)] - (seen["x"], seen["y"])
        steer = 2 * self.wheelbase * np.sin(np.arctan2(dy, dx) - seen["heading"]) / np.hypot(dx, dy)
        return (steer, 3 * (act(4.0) - seen["vx"])), None
class GymRacer:
    def process_lidar(self, ranges):
        return act(4.0), 0.1 * (min(ranges[650:800]) - min(ranges[280:430]))
"""
LOCKSTEP = """\
import json, sys
from control import act
for line in sys.stdin:
    print(json.dumps({"step": json.loads(line)["step"], "action": [act(-8.0)]}), flush=True)
"""
INPUTS = "  inputs: {gap: [20, 30], speed: [15, 20]}\n  kwargs: {reaction: 0.2}\n"
SAFE = "  requirements:\n    safe: always[0,5] gap > 1\n"


class Kind(NamedTuple):
    model: str
    config: str
    group: str = "system"
    """Of the settings that say where the user's code runs."""


def own(name, more):
    return f"system:\n  name: {name}\n  {more}"


def built_in(name, source, more, backend="python"):
    controller = f"controller: {{name: custom, source: 'model.py:{source}', backend: {backend}}}\n"
    return Kind(CONTROLLERS, f"{controller}system:\n  name: {name}\n{more}", "controller")


TRACKING = (
    "  threshold: 100\nprior: {name: fourier, amplitude: [0.05, 0.2]}\nev: {name: sequence, points: 30}\n"
)
KINDS = {
    "function": Kind(COST, own("function", f"cost: model.py:cost\n{INPUTS}")),
    "vectorised": Kind(COST, own("function", f"cost: model.py:cost\n  vectorized: true\n{INPUTS}")),
    "jax": Kind(COST, own("function", f"cost: model.py:cost\n  backend: jax\n{INPUTS}")),
    "simulator": Kind(BRAKING, own("simulator", f"simulate: model.py:simulate\n{INPUTS}{SAFE}")),
    "program": Kind(PROGRAM, own("program", f"command: [{sys.executable}, -SB, model.py]\n{INPUTS}{SAFE}")),
    "gymnasium": Kind(
        GYMNASIUM, own("gymnasium", f"env: model.py:Road\n  policy: model.py:policy\n{INPUTS}{SAFE}")
    ),
    "fmu": Kind(
        FMU,
        own("fmu", "path: Road.fmu\n  duration: 5\n  step: 0.1\n")
        + f"  inputs: {{start: [20, 30], speed: [15, 20], reaction: 0.2}}\n{SAFE}",
    ),
    "gymnasium-disturbed": Kind(
        GYMNASIUM.replace("float(action)", "float(np.ravel(action)[0])").replace(
            "act(2 * observation[0])", "act(2 * observation)"
        ),
        own("gymnasium", f"env: model.py:Road\n  policy: model.py:policy\n{INPUTS}{SAFE}")
        + "disturbances: {observation_noise: [0, 0.1], action_noise: [0, 0.1]}\n",
    ),
    "acc-program": Kind(
        LOCKSTEP,
        f"controller: {{name: program, command: [{sys.executable}, -SB, model.py], step_timeout: 1}}\n"
        "system:\n  name: acc\n  max_gap: 30\nprior: {name: bounds}\n",
        "controller",
    ),
    "acc": built_in("acc", "follower", "  max_gap: 30\nprior: {name: bounds}\n"),
    "lqr": built_in("lqr", "Tracker", TRACKING),
    "lqr-jax": built_in("lqr", "Tracker", TRACKING, "jax"),
    "sqp": built_in(
        "sqp", "Planner", "  threshold: 20\nprior: {name: uniform}\nev: {name: static, radius: 0.001}\n"
    ),
    "mppi": built_in(
        "mppi",
        "Racer",
        "  speed: 4\nprior: {name: uniform}\nev: {name: static, count: 1, radius: 0.01}\nseed: 2\n",
    ),
    "mppi-disturbed": built_in(
        "mppi",
        "Racer",
        "  speed: 4\nev: {name: static, count: 0}\ndisturbances: {action_delay: [0, 0.05], friction: [0.8, 1]}\n",
    ),
    "gym-racer": built_in(
        "mppi",
        "GymRacer",
        "  speed: 4\n  dt: 0.05\nev: {name: static, count: 0}\ndisturbances: {action_delay: [0, 0.02]}\n",
    ),
}

ACT = "    return gain * wanted"
# A file, the text to replace or None for all of it, and the new text or None to delete the file.
MUTATIONS = {
    "retrained": ("weights.txt", None, "0.05"),
    "weights lost": ("weights.txt", None, None),
    "stops": ("control.py", ACT, "    return 0 * wanted"),
    "wrong sign": ("control.py", ACT, "    return -gain * wanted"),
    "returns NaN": ("control.py", ACT, "    return wanted * float('nan')"),
    "returns nothing": ("control.py", ACT, "    gain * wanted"),
    "raises": ("control.py", ACT, "    raise RuntimeError('no solution')"),
    "calls sys.exit": ("control.py", ACT, "    sys.exit(0)"),
    "calls sys.exit on import": ("control.py", "def act", "sys.exit(0)\ndef act"),
    "renamed function": ("control.py", "def act", "def step"),
    "syntax error": ("control.py", "(wanted):", "(wanted)"),
    "renamed output": ("model.py", '{"time": time, "gap"', '{"time": time, "distance"'),
    "renamed info": ("model.py", '{"gap": self.gap}', '{"distance": self.gap}'),
    "simulation stops early": (
        "model.py",
        '{"time": time, "gap": gaps}',
        '{"time": time[:3], "gap": gaps[:3]}',
    ),
    "episode stops early": ("model.py", "self.steps >= 51", "self.steps >= 3"),
    "slower reaction": ("falsify.yaml", "reaction: 0.2", "reaction: 3.0"),
    "mistyped input": ("falsify.yaml", "speed: [", "sped: ["),
    "mistyped range": ("falsify.yaml", "[15, 20]", "15-20"),
    "mistyped signal": ("falsify.yaml", "] gap > 1", "] gapp > 1"),
    "mistyped key": ("falsify.yaml", "system:\n", "system:\n  treshold: 1\n"),
    "negation dropped by YAML": ("falsify.yaml", "always[0,5] gap > 1", "! always[0,5] gap > 1"),
    "premise never holds": ("falsify.yaml", "] gap > 1", "] (gap < -1e6 -> gap > 1)"),
    "mistyped file": ("falsify.yaml", "model.py", "modle.py"),
}
IN_WORKERS = {
    "ends its process": ("control.py", ACT, "    os._exit(0)"),
    "ends its process on import": ("control.py", "def act", "os._exit(0)\ndef act"),
    "crashes its process": ("control.py", ACT, "    os.kill(os.getpid(), 9)"),
    "hangs": ("control.py", ACT, "    time.sleep(1e6)"),
}
SAMPLED_IN_WORKERS = ("fmu", "function")
"""Workers are slow to start, most of all with JAX. tests/controllers has a sample of controllers in them."""


def applies(kind, name):
    file, old, _ = (MUTATIONS | IN_WORKERS)[name]
    texts = {"control.py": CONTROL, "model.py": KINDS[kind].model, "falsify.yaml": KINDS[kind].config}
    if file == "model.py" and KINDS[kind].model is COST and name == "simulation stops early":
        return False  # A cost function has no trace that could be seen to be short.
    if name == "hangs" and "jax" in kind:
        return False  # It would hang as it is traced, where the limit is five minutes.
    return old is None or old in texts[file]

"""Friction, mass, pushes and bodies, against a block whose motion has a closed form."""

import numpy as np
import pytest
from own_systems import problem_of, simulate, write

from falsify.core.errors import InputError

gymnasium, mujoco = pytest.importorskip("gymnasium"), pytest.importorskip("mujoco")
WORDS = ("system=gymnasium", "system.isolate=false", "system.policy=my.py:policy")
BLOCK = """
    import gymnasium, mujoco, numpy as np

    XML = '''<mujoco><option timestep="0.001" cone="elliptic"/><worldbody>
      <geom name="floor" type="plane" size="9 9 1" friction="0.1"/>
      <body name="block" pos="0 0 {}"><joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>
        <geom type="box" size="0.1 0.1 0.1" mass="2" friction="0.5"/></body>
    </worldbody></mujoco>'''

    class Block(gymnasium.Env):
        dt, action_space = 0.1, gymnasium.spaces.Discrete(1)
        def __init__(self, height=0.1):
            self.model = mujoco.MjModel.from_xml_string(XML.format(height))
            self.data = mujoco.MjData(self.model)
        def reset(self, seed=None, options=None):
            mujoco.mj_resetData(self.model, self.data)
            return 0, {}
        def step(self, action):
            mujoco.mj_step(self.model, self.data, 100)
            return 0, 0.0, False, False, {}

    def policy(observation): return 0
    """
SLIDE = (*WORDS, "system.env=my.py:Block", "system.steps=10")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("my.py", BLOCK)


def recorded(ev, names, *words):
    requirements = ",".join(f"'always {name} < 99'" for name in names)
    with problem_of(*words, f"system.requirements=[{requirements}]") as problem:
        signals = problem.system.record(np.array([ev], float), np.zeros(1, int)).details["signals"][0]
    return [signals[name] for name in names]


@pytest.mark.parametrize(("friction", "mass"), [("friction", "mass"), ("friction.block", "mass.block")])
def test_a_pushed_block_obeys_coulomb(friction, mass):
    given = f"disturbances={{{friction}:[0.4,1],{mass}:[1,2],push:[0,30]}}"
    (speed,) = recorded([0.6, 1.5, 30], ["body.block.vx"], *SLIDE, given)
    assert speed[-1] == pytest.approx(30 / 3 - 0.3 * 9.81, rel=0.03)


def test_a_push_over_time_and_a_fall():
    words = *SLIDE, "system.kwargs.height=2", "disturbances.push={low:-9,high:9,points:2}"
    names = [f"body.block.{x}" for x in ("vx", "z", "speed", "contact.floor", "contact")]
    vx, z, speed, lands, touches = recorded([4, -8], names, *words)
    time = 0.1 * np.arange(7)
    assert vx[:7] == pytest.approx(np.minimum(2 * time, 3 - 4 * time))
    assert z[:7] == pytest.approx(2 - 9.81 / 2 * time**2, abs=0.005)
    assert speed[5] == pytest.approx(np.hypot(1, 9.81 / 2))
    assert (lands.argmax(), touches.argmax()) == (7, 7)


def test_bodies_are_those_of_the_state_after_the_step():
    write("my.py", "def policy(observation): return [1.0, -1.0, 0.5]")
    names = ["body.torso.z", "body.torso.tilt", "body.torso.vz", "obs[0]", "obs[1]", "obs[6]"]
    z, tilt, vz, *seen = recorded([0], names, *WORDS, "system.env=Hopper-v5", "disturbances.mass=1")
    assert np.array([z, tilt, vz]) == pytest.approx(np.array([seen[0], abs(seen[1]), seen[2]]), abs=1e-6)


@pytest.mark.parametrize("env", ["Hopper-v5", pytest.param("Ant-v5", marks=pytest.mark.exhaustive)])
def test_a_reused_robot_is_a_new_one(env):
    size = gymnasium.make(env).action_space.shape[0]
    write("my.py", f"import numpy as np\ndef policy(observation): return np.tanh(observation[:{size}])")
    words = *WORDS, f"system.env={env}", "system.steps=20", "system.requirements='return > 0'"
    ev = np.random.default_rng(0).uniform([0.2, 0.5, -50], [2, 2, 50], (4, 3))
    costs = simulate(ev, *words, "disturbances={friction:[0.2,2],mass:[0.5,2],push:[-50,50]}").cost
    for seed, (friction, mass, push) in enumerate(ev):
        robot, total, ended = gymnasium.make(env, max_episode_steps=20), [], False
        model, data = robot.unwrapped.model, robot.unwrapped.data
        model.geom_friction[:, 0] *= friction
        model.body_mass[:] *= mass
        model.body_inertia[:] *= mass
        mujoco.mj_setConst(model, data)
        observation = robot.reset(seed=seed)[0]
        while not ended:
            data.body("torso").xfrc_applied[0] = push
            observation, reward, *ends, _ = robot.step(np.tanh(observation[:size]))
            total, ended = [*total, reward], any(ends)
        assert costs[seed] == -np.sum(total)


def test_a_push_that_the_environment_overwrites_is_refused():
    write("my.py", BLOCK.replace("mujoco.mj_step(", "self.data.xfrc_applied[:] = 0; mujoco.mj_step("))
    with pytest.raises(InputError, match="push changes nothing"):
        simulate([[1]], *SLIDE, "system.requirements='always body.block.x < 9'", "disturbances.push=[0,30]")


def test_a_simulation_that_blew_up_is_no_pass():
    words = *SLIDE, "system.requirements='always body.block.z < 9'", "disturbances.push.z=[0,1e15]"
    assert "NaN or a huge value" in simulate([[1e15]], *words).details["message"][0]


@pytest.mark.parametrize(
    ("disturbance", "signal", "message"),
    [
        ("push.y=[0,1]", "obs", "cannot move along y"),
        ("mass.blok=[1,2]", "obs", "Did you mean 'block'"),
        ("friction.floor=[0.5,1]", "body.block.x", "takes the higher friction"),
        ("mass=[0,1]", "obs", "must be 0.001 or more"),
        ("push=1", "body.blok.z", "Did you mean 'block'"),
        ("push=1", "body.block.height", "with one of x, y, z"),
    ],
)
def test_refusals(disturbance, signal, message):
    with pytest.raises(InputError, match=message):
        simulate([[1]], *SLIDE, f"disturbances.{disturbance}", f"system.requirements='always {signal} < 9'")

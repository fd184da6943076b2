"""Disturbed episodes, against loops written from the manual."""

from pathlib import Path

import numpy as np
import pytest
from own_systems import problem_of, simulate, write

from falsify.cli.main import main
from falsify.core.errors import InputError

gymnasium = pytest.importorskip("gymnasium")
WORDS = ("system=gymnasium", "system.isolate=false", "system.policy=my.py:policy")
CART = (*WORDS, "system.env=CartPole-v1", "system.requirements='always abs(obs[2]) < 0'")
ECHO = """
    import gymnasium, numpy as np
    from gymnasium import spaces

    class Echo(gymnasium.Env):
        dt = 0.1
        action_space = spaces.Box(-5, 5, (2,), float)
        observation_space = spaces.Dict(gear=spaces.Discrete(99), pos=spaces.Box(-99, 99, (2,), float))
        def reset(self, seed=None, options=None):
            self.steps = 0
            return self.observe(), {}
        def step(self, action):
            self.steps += 1
            return self.observe(), 0.0, False, False, {"applied": action}
        def observe(self):
            return {"gear": self.steps, "pos": np.full(2, float(self.steps))}

    def policy(observation):
        assert Echo.observation_space.contains(observation)
        return np.array([observation["pos"][1], observation["gear"]], float)
    """


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("my.py", "def policy(obs): return int(0.1 * obs[0] + 0.3 * obs[1] + 3 * obs[2] + obs[3] > 0)")


def recorded(ev, *words, seed=0):
    with problem_of(*words) as problem:
        return problem.system.record(np.array([ev], float), np.array([seed])).details["signals"][0]


def test_a_pendulum_under_everything_is_the_manuals_loop():
    write("my.py", "def policy(obs): return [-3 * float(obs[1]) - float(obs[2])]")
    levels = {"action_delay": 0.07, "action_noise": 0.4, "action_dropout": 0.2, "action_bias": 0.1}
    levels |= {"observation_delay": 0.09, "observation_noise.2": 0.3, "observation_dropout": 0.3}
    words = [f"disturbances.{name}=[0,{level}]" for name, level in levels.items()]
    words += ["system.env=Pendulum-v1", "system.kwargs.max_episode_steps=600"]
    got = recorded(list(levels.values()), *WORDS, *words, "system.requirements='always obs[2] < 99'", seed=7)

    env = gymnasium.make("Pendulum-v1")
    noise, dropout, shaking, loss = (np.random.default_rng([7, k]) for k in (1, 2, 3, 4))
    true, actions, applied = [seen := env.reset(seed=7)[0]], [], []
    for step in range(600):
        noisy = true[max(step - 2, 0)] + [0, 0, 0.3] * noise.standard_normal(3)
        seen = seen if dropout.random() < 0.3 else noisy.astype(np.float32)
        actions.append(-3 * float(seen[1]) - float(seen[2]))
        sent = np.interp(step - 1.4, range(step + 1), actions) + 0.1 + 0.4 * shaking.standard_normal(1)
        applied.append((applied or [actions[:1]])[-1] if loss.random() < 0.2 else sent)
        true.append(env.step(np.clip(applied[-1], -2, 2).astype(np.float32))[0])
    assert got["obs[2]"] == pytest.approx(np.array(true)[:, 2], abs=1e-4)


@pytest.mark.parametrize(
    ("disturbance", "ev", "first", "second"),
    [
        ("observation_delay.gear=[0,1]", [0.2], [0, 1, 2, 3], [0, 0, 0, 1]),
        ("observation_delay.pos=[0,1]", [0.14], [0, 0, 1, 2], [0, 1, 2, 3]),
        ("observation_bias=[0,9]", [2.5], [2.5, 3.5, 4.5, 5.5], [0, 1, 2, 3]),
        ("observation_bias.pos.0=[0,9]", [2.5], [0, 1, 2, 3], [0, 1, 2, 3]),
        ("observation_dropout.pos=[0,1]", [1], [0, 0, 0, 0], [0, 1, 2, 3]),
        ("action_delay.1=[0,1]", [0.05], [0, 1, 2, 3], [0, 0.5, 1.5, 2.5]),
        ("action_bias={low:0,high:9,points:2}", [1, 2.5], [1, 2, 4.5, 5], [1, 2, 4.5, 5]),
        ("action_delay={low:0,high:1,points:2}", [0, 0.2], [0, 1, 0, 1], [0, 1, 0, 1]),
    ],
)
def test_parts_and_signals(disturbance, ev, first, second):
    write("my.py", ECHO)
    words = "system.env=my.py:Echo", "system.steps=4", f"disturbances.{disturbance}"
    got = recorded(ev, *WORDS, *words, "system.requirements='always applied[0] + applied[1] < obs.pos[1]'")
    assert got["applied[0]"][1:] == pytest.approx(first)
    assert got["applied[1]"][1:] == pytest.approx(second)
    assert got["obs.pos[1]"].tolist() == [0, 1, 2, 3, 4]


def test_a_reused_environment_gives_what_a_new_one_does():
    words = (
        *CART,
        "disturbances={action_delay:[0,0.1],action_dropout:[0,0.5]}",
        "system.inputs.length=[0.3,1]",
    )
    ev = np.random.default_rng(0).uniform([0.3, 0, 0], [1, 0.04, 0.2], (6, 3))
    write("idle.py", "def setup(env): pass")
    assert np.array_equal(simulate(ev, *words).cost, simulate(ev, *words, "system.setup=idle.py:setup").cost)
    with problem_of(*words) as problem:
        problem.system.prepare(False)
        assert problem.system._job.simulator.plan.reused


def test_an_environment_with_a_memory_is_never_reused():
    write("my.py", ECHO.replace("self.steps = 0", "self.steps = getattr(self, 'steps', 0)"))
    words = "system.env=my.py:Echo", "system.steps=2", "system.requirements='always obs.gear < 0'"
    assert simulate([[0]] * 3, *WORDS, *words, "disturbances.action_noise=[0,1]").cost.tolist() == [2, 2, 2]


def test_the_time_limit_truncates_and_the_return_is_summed():
    words = *WORDS, "system.env=CartPole-v1", "disturbances.action_delay=0"
    got = recorded([0], *words, "system.requirements=['return > 0','always not truncated']")
    assert (got["return"][0], np.flatnonzero(got["truncated"]).tolist()) == (500, [500])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["disturbances.action_noise=[0,1]"], "needs continuous numbers"),
        (["disturbances.observation_noise.4=[0,1]"], "It can act on: 0, 1, 2, 3"),
        (["disturbances.mass=[1,2]"], "run on MuJoCo"),
        (["disturbances.action_dealy=[0,1]"], "Did you mean 'action_delay'"),
        (["disturbances.action_delay=[0,1]", "system.env=MountainCar-v0"], "system.dt"),
        (["disturbances.action_delay=[0,1]", "system.inputs.action_delay=1"], "both an input and"),
        (["system.inputs.force_nag=[0,1]"], "Did you mean 'force_mag'"),
        (["system.inputs.screen_width=[1,2]"], "does not read it"),
        ([], "search the episode's seed"),
    ],
)
def test_what_would_search_nothing_is_refused(words, message):
    with pytest.raises(InputError, match=message):
        simulate([[0]], *CART, *words)


@pytest.mark.filterwarnings("ignore:.*not within the observation space")
def test_attributes_by_name():
    env = gymnasium.make("CartPole-v1").unwrapped
    env.reset(seed=0)
    env.masspole, env.total_mass, env.polemass_length, env.state[2] = 0.5, 1.5, 0.25, 0.1
    spins = [0.0]
    for force in (3, 3, 20, 20):
        env.force_mag = force
        spins.append(env.step(1)[0][3])
    write("my.py", "def policy(obs): return 1")
    signal = "ev=signal", "ev.signals={force_mag:[0,20]}", "ev.points=2", "ev.duration=0.08"
    words = *WORDS, *signal, "system.env=CartPole-v1", "system.inputs={masspole:[0,1],state.2:[0,1]}"
    got = recorded(
        [0.5, 0.1, 3, 20], *words, "system.steps=4", "system.requirements='always obs[2] < obs[3]'"
    )
    assert got["obs[3]"][1:] == pytest.approx(spins[1:])
    assert got["obs[2]"][0] == pytest.approx(0.1)


def test_init_writes_a_project_that_runs(capsys, monkeypatch):
    assert main(["init", "env=CartPole-v1", "policy=my.py:policy", "steps=100", "out=a b"]) == 0
    text = Path("a b/falsify.yaml").read_text()
    assert "policy: ../my.py:policy" in text.replace("'", "")
    assert "return > 75 " in text
    assert "action_delay: [0, 0.04]" in text
    assert "action_noise" not in text
    monkeypatch.chdir("a b")
    words = "report=brief", "budget=20", "gate=true", "system.isolate=false"
    assert main(["run", *words, "disturbances.action_delay=[0,0.2]"]) == 1
    assert main(["init", "env=CartPole-v1"]) == 2
    assert "both env= and policy=" in capsys.readouterr().err

import pytest
from own_systems import simulate, write

from falsify.core.errors import InputError

gymnasium = pytest.importorskip("gymnasium")
WORDS = ("system=gymnasium", "system.isolate=false", "system.policy=my.py:policy")
CART = (*WORDS, "system.env=CartPole-v1", "system.requirements='always abs(obs[2]) < 0.1'")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_matches_an_episode_played_by_hand():
    write("my.py", "def policy(obs): return int(obs[2] > 0)")
    results = simulate([[-0.1, 0.1], [0, 0.02]], *CART, "system.inputs={low:[-1,0],high:[0,1]}")
    for seed, (low, high) in enumerate([(-0.1, 0.1), (0, 0.02)]):
        env, done = gymnasium.make("CartPole-v1"), False
        obs = env.reset(seed=seed, options={"low": low, "high": high})[0]
        worst = abs(obs[2])
        while not done:
            obs, _, done, _, _ = env.step(int(obs[2] > 0))
            worst = max(worst, abs(obs[2]))
        assert results.cost[seed] == pytest.approx(worst - 0.1)


def test_hooks_signal_inputs_and_a_policy_with_memory():
    write(
        "my.py",
        """
        import gymnasium, numpy as np

        class Walk(gymnasium.Env):
            action_space = gymnasium.spaces.Box(-9, 9)
            def reset(self, seed=None, options=None):
                self.x, self.gain = np.zeros(1), options["config"]["gain"]
                return {"x": self.x}, {}
            def step(self, action):
                self.x += self.gain * action
                info = {"far": bool(self.x[0] > 99), "a": object(), "b": np.nan}
                return {"x": self.x}, 1.0, False, False, info

        def setup(env, start):
            env.x += start

        def signals(env):
            return {"twice": 2 * env.x[0]}

        class policy:
            steps = 0
            def __call__(self, obs, wind):
                self.steps += 1
                return self.steps * wind
        """,
    )
    results = simulate(
        [[10, 2, 1, -1]] * 2,
        *WORDS,
        *("system.env=my.py:Walk", "system.setup=my.py:setup", "system.signals=my.py:signals"),
        *("system.inputs={start:[0,10],config.gain:[0,2]}", "system.dt=0.5", "system.steps=4"),
        *("ev=signal", "ev.signals={wind:[-1,1]}", "ev.points=2", "ev.duration=2"),
        "system.requirements=['always obs.x[0] < 0','always[2,2] twice > 0','always not far']",
    )
    # x is 10, then gains 2 * (1, 2, -3, -4).
    assert [results.details[f"robustness.R{i}"].tolist() for i in (1, 2, 3)] == [[-16, -16], [4, 4], [1, 1]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("system.env=Nothing-v0", "system.inputs={a:[0,1]}"), "PACKAGE:ID"),
        (("system.low=[0]", "system.high=[1]"), "with names"),
        (("ev=signal", "ev.signals={wind:[0,1]}", "ev.duration=1"), "Nothing reads the signal 'wind'"),
    ],
)
def test_bad_settings(words, message):
    write("my.py", "def policy(obs): return 0")
    with pytest.raises(InputError, match=message):
        simulate([[0]], *CART, *words)

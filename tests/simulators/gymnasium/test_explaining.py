import pytest

import falsify

pytest.importorskip("gymnasium")
DICE = """
import gymnasium

class Dice(gymnasium.Env):
    dt, action_space = 1, gymnasium.spaces.Box(-9, 9, (1,), float)
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0.0, {}
    def step(self, action):
        return 0.3 * (self.np_random.random() < 0.02) + action[0], 0.0, True, False, {}

def policy(observation): return [0.0]
"""


def test_a_failure_that_few_seeds_have_gets_its_least_disturbance(tmp_path, monkeypatch):
    """One seed in fifty adds 0.3, so a bias above 0.125 then passes the limit."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dice.py").write_text(DICE)
    system = {"name": "gymnasium", "env": "dice.py:Dice", "policy": "dice.py:policy", "isolate": False}
    falsify.run(
        system=system | {"requirements": "always obs < 0.425"},
        disturbances={"action_bias": [0, 0.2], "action_delay": [0, 2]},
        stop_after=1,
        report="brief",
        out="run",
    )
    (cause,) = falsify.explain(source="run", budget=400, out="why").causes
    assert cause["least"]
    assert cause["needs"] == ["action_bias"]
    assert 0.125 <= cause["minimal"]["action_bias"] < 0.135

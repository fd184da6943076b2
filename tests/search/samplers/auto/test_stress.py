import numpy as np
import pytest
from own_systems import write

import falsify

pytest.importorskip("gymnasium")


def test_a_failure_that_needs_an_unlucky_seed_and_the_right_inputs(tmp_path, monkeypatch):
    """For uniform u, v and w, P(u + 0.2 v + 0.2 w > 1.35) = 0.05^3 / (6 * 0.04), or 1 in 1,920."""
    monkeypatch.chdir(tmp_path)
    write(
        "my.py",
        """
        import gymnasium, numpy as np

        class Dice(gymnasium.Env):
            dt, action_space = 1, gymnasium.spaces.Box(-9, 9, (1,), float)
            def __init__(self, aim): self.aim = aim
            def reset(self, seed=None, options=None):
                super().reset(seed=seed)
                return 0.0, {}
            def step(self, action):
                near = 1 - 2 * abs(self.aim - 0.5)
                return self.np_random.random() + action[0] + 0.2 * near, 0.0, True, False, {}

        def policy(observation): return [0.0]
        """,
    )
    system = {"name": "gymnasium", "env": "my.py:Dice", "policy": "my.py:policy", "isolate": False}
    system |= {"inputs": {"aim": [0, 1]}, "requirements": "always obs < 1.35"}
    settings = {
        "system": system,
        "disturbances": {"action_bias": [0, 0.2]},
        "report": "brief",
        "stop_after": 1,
    }
    waits = [
        falsify.run(**settings, budget=300, seed=k, out=f"run{k}").summary["simulations"] for k in range(3)
    ]
    assert np.mean(waits) < 1920 / 10

    seed = int(np.argmax(waits))
    falsify.run(**settings, budget=waits[seed] - 3, seed=seed, out="cut")
    resumed = falsify.run(**settings, budget=300, seed=seed, out="cut", resume=True).summary
    assert (resumed["simulations"], resumed["failures"]) == (waits[seed], 1)


def test_with_only_disturbances_most_episodes_have_the_strongest_and_a_new_seed(tmp_path):
    (tmp_path / "my.py").write_text("def policy(observation): return [0.0]")
    system = {"name": "gymnasium", "env": "Pendulum-v1", "policy": f"{tmp_path}/my.py:policy", "steps": 2}
    system |= {"requirements": "return > -1000", "isolate": False}
    disturbances = {"action_noise": [0, 0.5], "action_delay": [0, 0.1]}
    run = falsify.run(
        system=system, disturbances=disturbances, budget=100, report="brief", out=tmp_path / "run"
    )
    found = run.evaluations
    strongest = (found["ev"] > [0.495, 0.099]).all(axis=1)
    assert len(set(found["noise_seed"][strongest])) >= 75

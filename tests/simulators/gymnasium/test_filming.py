import numpy as np
import pytest
from own_systems import problem_of, write

pytest.importorskip("gymnasium")
FADING = """
    import os, time, gymnasium, numpy as np

    class Fading(gymnasium.Env):
        dt, action_space, metadata = 0.5, gymnasium.spaces.Discrete(1), {{"render_modes": ["rgb_array"]}}
        def __init__(self, render_mode=None): self.render_mode = render_mode
        def reset(self, seed=None, options=None):
            self.x = 0
            return self.x, {{}}
        def step(self, action):
            self.x += 1
            return self.x, 0.0, False, False, {{}}
        def render(self):
            {}
            return np.full((2, 3, 3), self.x)

    def policy(observation): return 0
    """


def film(folder, drawing):
    write(file := folder / "my.py", FADING.format(drawing))
    words = (
        f"system.env={file}:Fading",
        f"system.policy={file}:policy",
        "system.inputs.seed=0",
        "system.steps=200",
    )
    with problem_of("system=gymnasium", *words, "system.requirements='always obs < 99.5'") as problem:
        return problem.system.film(np.zeros(1), 0)


def test_frames_lead_up_to_the_violation(tmp_path):
    times, frames, _ = film(tmp_path, "assert self.render_mode == 'rgb_array'")
    assert [frame.max() for frame in frames] == [2 * time for time in times] == [0, 40, 55, 70, 85, 100]


@pytest.mark.parametrize(
    ("drawing", "reason"),
    [
        ("os._exit(9)", "exit status 9"),
        pytest.param("time.sleep(99)", "No answer", marks=pytest.mark.exhaustive),
        pytest.param("self.x += 1", "another course", marks=pytest.mark.exhaustive),
    ],
)
def test_an_environment_that_cannot_draw_costs_only_the_frames(drawing, reason, tmp_path, monkeypatch):
    monkeypatch.setattr("falsify.simulators.gymnasium.filming.SECONDS", 2)
    _, frames, lacking = film(tmp_path, drawing)
    assert not frames
    assert reason in lacking

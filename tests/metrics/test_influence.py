import numpy as np
import pytest

from falsify.metrics.influence import rank_inputs


def draw(rng, count):
    names = {"band": rng.random(count), "end": rng.random(count), "idle": rng.random(count)}
    return names | {"road": rng.choice(["dry", "ice", "wet", "snow"], count)}


def test_strengths_are_the_share_of_the_prior_that_failures_avoid():
    rng = np.random.default_rng(0)
    scenarios = draw(rng, 200_000)
    failed = (
        (np.abs(scenarios["band"] - 0.5) < 0.05) & (scenarios["end"] > 0.5) & (scenarios["road"] == "ice")
    )
    ranked = rank_inputs({name: column[failed] for name, column in scenarios.items()}, draw(rng, 4000))
    assert [(i.name, i.clear) for i in ranked] == [
        ("band", True),
        ("road", True),
        ("end", True),
        ("idle", False),
    ]
    assert [i.strength for i in ranked] == pytest.approx([0.9, 0.75, 0.5, 0], abs=0.05)
    assert ranked[0].failures == pytest.approx((0.455, 0.545), abs=0.005)
    assert ranked[1].failures == ("ice", 1.0)


def test_chance_is_seldom_called_clear():
    rng = np.random.default_rng(1)
    called = [any(i.clear for i in rank_inputs(draw(rng, 30), draw(rng, 500))) for _ in range(100)]
    assert sum(called) <= 4

import csv

import numpy as np
import pytest
from cars import closing, replay
from support import problem, run, settings

from falsify.commands.assemble import build_sampler
from falsify.core.errors import InputError

FIXED = ("system=acc", "prior=bounds", "prior.accel=[-7,2]")
INLINE = "controller.isolate=false"


def failures(folder):
    with (folder / "failures.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_run_gives_hard_tests_that_the_closed_form_and_the_witness_call_solvable(tmp_path):
    status, summary, stored = run(tmp_path, *FIXED, "sampler=game", "budget=300")
    tests, grid = dict(np.load(tmp_path / "tests.npz")), dict(np.load(tmp_path / "value.npz"))
    x0, witness = tests["x0"], tests["witness_accel"]
    exact = x0[:, 0] - closing(*x0[:, 1:].T, 8, 7, 0.3)
    assert status == 0 and np.array_equal(x0, stored["ev"][:, :3]) and summary["seconds"]["solve"] > 0
    assert exact.min() > 0.45 and exact.max() < 5.05 and (x0[:, 0] - exact).min() > 1.95
    assert np.histogram(exact, 5, (0.5, 5))[0].min() > 45

    gaps, ego, lead = replay(x0, tests["dt"], witness, tests["lead_accel"])
    np.testing.assert_allclose(gaps, exact, atol=0.02)
    assert (witness[:, :3] == 0).all() and witness.min() >= -8 and tests["lead_accel"].min() >= -7
    assert min(ego.min(), lead.min()) > -1e-9
    node = grid["gap"][9] - closing(grid["ego_speed"][120], grid["lead_speed"][40], 8, 7, 0.3)
    assert grid["value"][9, 120, 40] == pytest.approx(node, abs=0.1)

    hard, figures = tests["difficulty"] == "hard", summary["game"]["difficulty"]
    assert exact[hard].max() < 2.05 and exact[~hard].min() > 1.95
    assert figures["hard"]["pass_rate"] == np.mean(~stored["failed"][hard]) < figures["easy"]["pass_rate"]
    assert {row["avoidable"] for row in failures(tmp_path)} == {"by the value"}
    assert f"Id {failures(tmp_path)[0]['id']}:" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_safest_policy_passes_every_test_even_of_a_wider_margin(tmp_path):
    (tmp_path / "mine.py").write_text("def brake(gap, ego_speed, lead_speed):\n    return -100.0\n")
    words = (f"controller={tmp_path}/mine.py:brake", "controller.backend=jax", INLINE, "system.threshold=-2")
    _, summary, stored = run(
        tmp_path / "out", "system=acc", "sampler=game", "sampler.band=[0,1]", "report=brief", *words
    )
    assert summary["simulations"] == 1000 and (stored["outcome"] == "passed").all()
    assert 2 < stored["least_gap"].min() < stored["least_gap"].max() < 3.1


def test_a_search_says_what_proves_each_crash_avoidable(tmp_path):
    _, summary, stored = run(tmp_path, *FIXED, "sampler=random", "budget=4000", "report=brief")
    rows = failures(tmp_path)
    x0 = stored["ev"][[int(row["id"]) for row in rows], :3]
    exact, proved = (
        x0[:, 0] - closing(*x0[:, 1:].T, 8, 7, 0.3),
        np.array(["value" in r["avoidable"] for r in rows]),
    )
    assert (exact[proved] > 0).all() and (exact[~proved] < 0.2).all() and 0 < proved.sum() < len(rows)
    assert all(float(row["witness_gap"]) >= 0 for row in rows) and summary["unavoidable"] > 0
    assert not (tmp_path / "tests.npz").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((*FIXED, "sampler.band=[200,300]"), "No start"),
        ((*FIXED, "sampler.band=[0,0.001]"), "No start"),
        ((*FIXED, "sampler.band=[3,1]"), "empty"),
        (("system=chasing_cars",), "system=game"),
    ],
)
def test_a_game_without_tests_is_refused(words, message):
    with pytest.raises(InputError, match=message):
        build_sampler(settings(*words, "sampler=game"), problem(*words, "sampler=game"))


def test_a_controller_that_raises_passes_nothing(tmp_path):
    (tmp_path / "mine.py").write_text("def broken(gap, ego_speed, lead_speed):\n    raise ValueError\n")
    status, summary, _ = run(
        tmp_path / "out", *FIXED, "sampler=game", f"controller={tmp_path}/mine.py:broken", INLINE
    )
    assert status == 3 and not any(grade["pass_rate"] for grade in summary["game"]["difficulty"].values())

"""Repairs whose right answers are known in closed form."""

import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from own_systems import write
from support import run

from falsify.cli.main import main

# A car at up to 30 m/s brakes at 6 m/s^2 once the gap is `lead` seconds. It stops in time if lead >= speed / 12.
MODEL = """
    import os
    def cost(speed, lead, idle=1.0):
        with open("processes", "a") as file:
            print(os.getpid(), file=file)
        if lead > 5:
            raise ValueError("out of range")
        return {"cost": speed / 12 - lead, "delay": 10 + lead, "pace": 1 / (10 + lead)}
"""
WORDS = (
    "system=function",
    "system.cost=my.py:cost",
    "system.inputs={speed:[5,30]}",
    "system.kwargs.lead=1.5",
)
SMALL = ("sampler=random", "budget=60", "report=brief")
INLINE = "system.isolate=false"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("my.py", MODEL)


def repair(*words, out="repair"):
    status = main(["repair", *["source=run"] * ("source=suite" not in words), *words, f"out={out}"])
    return status, json.loads(Path(out, "repair.json").read_text())


def test_it_finds_the_gain_that_is_enough_in_one_process_and_leaves_the_rest(capsys):
    run(Path("run"), *WORDS, "system.kwargs.idle=1.0", *SMALL)
    Path("processes").unlink()
    status, result = repair("effort=1000", "gate=true")
    assert (status, result["verdict"]) == (0, "better")
    assert result["overrides"].keys() == {"system.kwargs.lead"}
    assert 2.5 <= (lead := result["overrides"]["system.kwargs.lead"]) < 3.3
    assert f"Overrides: system.kwargs.lead={lead}" in capsys.readouterr().out
    calls = Path("processes").read_text().split()
    assert (len(calls), len(set(calls))) == (result["simulations"], 1)

    fresh = np.load("repair/fresh.npz")
    speed, drawn = fresh["ev"][:, 0], fresh["set"] == "prior"
    assert np.allclose(fresh["cost_after"], speed / 12 - lead)
    assert result["prior"]["before"]["failures"] == np.sum(speed[drawn] > 18) > 0
    assert result["prior"]["after"]["failures"] == result["search"]["after"]["failures"] == 0
    assert not np.isin(speed, np.load("run/evaluations.npz")["ev"]).any()
    assert run(Path("after"), "config=repair/repaired.yaml", "report=brief", INLINE)[1]["failures"] == 0


@pytest.mark.parametrize("keep", ["keep.delay=+5%", "keep.delay=+0.575", "keep.pace=-4.76%"])
def test_it_stops_where_nominal_performance_would_be_lost(keep):
    """Each allows a lead of up to 2.075 s, and all failures would need 2.5."""
    run(Path("run"), *WORDS, *SMALL, INLINE)
    status, result = repair(keep, "rounds=1", "gate=true")
    assert 1.85 < result["overrides"]["system.kwargs.lead"] <= 2.075
    assert (status, result["verdict"]) == (1, "better")
    assert all(measure["kept"] for measure in result["nominal"].values())


def test_it_keeps_to_the_bounds_repeats_itself_and_does_not_hide_in_errors():
    run(Path("run"), *WORDS, *SMALL, INLINE)
    assert repair("tune.lead=[1,2]", "rounds=1")[1]["overrides"] == {"system.kwargs.lead": 2.0}
    assert main(["suite", "source=run", "out=suite"]) == 0
    assert repair("source=suite", "tune.lead=[0.2,1.5]", "rounds=1", out="none")[1]["verdict"] == "unchanged"
    whole = "tune={system.kwargs.lead:{low:1,high:20,integer:true}}"
    first, second = (
        repair(whole, *more, out=f"w{len(more)}")[1] for more in ([], ["workers=2", "system.isolate=true"])
    )
    assert first["overrides"] == {"system.kwargs.lead": 3}
    assert Path("w0/trials.csv").read_text() == Path("w2/trials.csv").read_text()
    assert first["prior"] == second["prior"]


def test_the_default_search_repairs_alike_with_any_number_of_workers():
    run(Path("run"), *WORDS, "budget=8", "lookahead=4", "report=brief", INLINE)
    words = ("rounds=1", "effort=200", "fresh=20")
    one, three = (
        repair(*words, out="one")[1],
        repair(*words, "workers=3", "system.isolate=true", out="three")[1],
    )
    assert one["overrides"] == three["overrides"] != {}
    np.testing.assert_equal(dict(np.load("one/fresh.npz")), dict(np.load("three/fresh.npz")))
    assert Path("one/trials.csv").read_text() == Path("three/trials.csv").read_text()


def test_a_fixed_input_of_a_simulator_is_tuned_against_a_signal():
    write(
        "my.py",
        """
        def simulate(speed, lead):
            return {"time": [0, 1, 4], "gap": [9, 9, lead - speed / 12], "wait": [0, 8 * lead, 0]}
        """,
    )
    words = ("system=simulator", "system.simulate=my.py:simulate", "system.inputs={speed:[5,30],lead:1.5}")
    run(Path("run"), *words, "system.requirements='always gap > 0'", *SMALL, INLINE)
    result = repair("tune=lead", "keep.wait=+200%", "rounds=1")[1]
    lead, wait = result["overrides"]["system.inputs.lead"], result["nominal"]["wait"]
    assert lead >= 2.5
    assert (wait["before"], wait["after"]) == pytest.approx((4 * 1.5, 4 * lead))  # a triangle's mean height


@contextmanager
def compilations():
    import jax

    seen = []

    def listen(event, *_, **__):
        seen.extend([event] * event.endswith("jaxpr_to_mlir_module_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def test_a_jax_function_is_compiled_once_or_else_it_says_so(capsys):
    write("my.py", "def cost(speed, lead): return {'cost': speed / 12 - lead, 'delay': 10 + lead}")
    run(Path("run"), *WORDS, "system.backend=jax", *SMALL, INLINE)
    with compilations() as seen:
        result = repair("keep.delay=+20%", "rounds=1")[1]
    assert 2.5 <= result["overrides"]["system.kwargs.lead"] <= 3.8
    assert len(seen) == 1
    assert "compiled for each" not in capsys.readouterr().err

    write("my.py", "def cost(speed, lead): return speed / 12 - float(lead)")
    assert repair("tune.lead={low:2,high:3,integer:true}", "rounds=1", out="slow")[1]["verdict"] == "better"
    assert "compiled for each" in capsys.readouterr().err


@pytest.mark.parametrize("own", [False, True])
def test_a_car_is_repaired_as_a_replay_confirms_without_compiling_again(own):
    write("mine.py", "def drive(gap, ego, lead, keep): return gap - 3 - keep * ego + 2 * (lead - ego)")
    mine = ("controller=mine.py:drive", "controller.backend=jax", "controller.params.keep=0.3")
    mine += ("controller.isolate=false",)  # so that its compilations can be counted
    search = ("system=acc", "prior=bounds", "sampler=random", "budget=500", "report=brief")
    summary = run(
        Path("run"), *search, *(mine if own else ["controller=idm", "controller.comfort_brake=200"])
    )[1]
    free = ("keep.gap=null", "keep.speed=null", "keep.acceleration=null")
    with compilations() as seen:
        result = repair(
            "effort=2000", "rounds=1", "fresh=1000", *free, *["tune.comfort_brake=[0.1,200]"] * (not own)
        )[1]
    assert len(seen) <= own
    assert result["prior"]["after"]["failures"] < result["prior"]["before"]["failures"] / 2
    main(
        [
            "replay",
            "source=run",
            *(f"{key}={value}" for key, value in result["overrides"].items()),
            "out=again",
        ]
    )
    assert Path("again/replay.csv").read_text().count(",failed,") < summary["failures"] / 2


def test_ctrl_c_keeps_the_best_setting_so_far(monkeypatch, capsys):
    from falsify.analysis.repair.problem import TunableProblem

    def interrupt(*_):
        raise KeyboardInterrupt

    run(Path("run"), *WORDS, *SMALL, INLINE)
    monkeypatch.setattr(TunableProblem, "search", interrupt)
    status, result = repair()
    assert (status, result["verdict"]) == (130, "unchecked")
    assert result["overrides"]["system.kwargs.lead"] > 2
    assert "not checked" in capsys.readouterr().out


def test_bad_input_gets_one_message_and_leaves_no_folder(capsys):
    run(Path("run"), *WORDS, *SMALL, INLINE)
    for words, message in [
        (["tune=laed"], "These can be tuned: system.kwargs.lead"),
        (["tune.lead=[3,1]"], "no range from a lower number"),
        (["tune.lead=[6,9]"], "out of range"),
        (["keep.delay=lots"], "say how far it may rise"),
        (["keep.dealy=+5%"], "returns only cost, delay, pace"),
        (["system.kwargs.lead=4.0"], "nothing to repair"),
        (["system.kwargs.lead=2"], "These can be tuned: system.kwargs.lead"),
    ]:
        assert main(["repair", "source=run", *words, "out=repair"]) == 2
        assert message in capsys.readouterr().err
        assert not Path("repair").exists()

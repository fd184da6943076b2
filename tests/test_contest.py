"""The arithmetic of `scripts/benchmark contest`, and its pipe to other tools."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

from falsify.core.evaluations import Results
from falsify.core.problem import Problem
from falsify.core.space import Space
from falsify.core.system import System
from falsify.priors.declared import Uniform

# A search that walks along the diagonal in steps of 0.1, and one that crashes.
TOOLS = """
from benchmarks import contest_peers, peer_client

def walk(robustness, dim, seed, budget):
    for step in range(10):
        print("chatter", robustness([step / 10] * dim))

if __name__ == "__main__":
    contest_peers.TOOLS.update(walk=walk, crash=lambda *arguments: 1 / 0)
    peer_client.answer(contest_peers._run)
"""


class Ramp(System):
    space, threshold = Space(np.zeros(2), np.full(2, 10.0)), 9.0

    def simulate(self, ev, noise_seed, gradient=False):
        return Results(ev.sum(axis=1))


@pytest.fixture
def contest(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    return importlib.import_module("benchmarks.contest")


def test_a_peer_stops_at_its_first_failure_or_its_budget_and_a_crash_is_no_result(
    contest, tmp_path, monkeypatch
):
    (tmp_path / "diagonal_tools.py").write_text(TOOLS)
    monkeypatch.syspath_prepend(tmp_path)
    problem, pipe = Problem(Ramp(), Uniform(Ramp.space)), contest.peer_server
    with pipe.start(sys.executable, importlib.import_module("diagonal_tools")) as process:
        found, spent = (pipe.serve(process, problem, "walk", 0, budget) for budget in (10, 5))
        with pytest.raises(SystemExit, match="crash ended with status 1"):
            pipe.serve(process, problem, "crash", 0, 10)
    assert found.cost == pytest.approx([0, 2, 4, 6, 8, 10], abs=1e-6)
    assert (contest.first_failure(found), contest.first_failure(spent), len(spent)) == (6, None, 5)


def test_the_comparison_counts_a_run_without_a_failure_as_the_budget(contest, capsys):
    never = dict.fromkeys(contest.contest_peers.TOOLS, (None,))
    contest.print_comparison(
        {
            "AT1": never | {"auto": [4, 6], "turbo": [20]},
            "AT2": never | {"auto": [None, 28], "optuna-gp": [64]},
        }
    )
    printed = capsys.readouterr().out
    assert "| AT2 | 1 / 64.0 | 1 / 64.0 | 0 / 100.0 |" in printed
    assert "for each requirement: geometric mean 0.50." in printed  # sqrt(5/20 * 64/64)
    assert "single peer (turbo): geometric mean 0.40." in printed  # sqrt(5/20 * 64/100)


def test_the_table_says_which_requirements_its_mean_leaves_out(contest, capsys):
    counts = {"CC2": [3, 9, 24], "AT54": [None, 6, 6], "CC4": [None] * 3}
    contest.print_contest({name: contest.Runs(each, 0.0, 0.0) for name, each in counts.items()})
    printed = capsys.readouterr().out
    assert "| CC2 | 3 of 3 | 12.0 | 9 | 3.0 | 4.00 |" in printed
    assert "1 of 3 requirements fell in every run." in printed
    assert "geometric mean 3.16 over the 2 that fell at all." in printed  # sqrt(12/3 * 6/2.4)

import numpy as np

from falsify.analysis.paired import Changes, Weights, compare
from falsify.core.evaluations import Evaluations, Outcome


def table(outcome, results=None):
    blank = np.zeros(len(outcome))
    details = {"result.a": np.array(results)} if results else {}
    return Evaluations(blank, blank, blank, blank, np.array(outcome), blank, blank, details)


def test_only_a_pass_mends_and_a_lost_verdict_breaks():
    after = table(list(Outcome))
    for before, counts in ((Outcome.FAILED, (1, 0)), (Outcome.PASSED, (0, 3))):
        changes = Changes.between(table([before] * 5), after)
        assert (changes.mended.sum(), changes.broken.sum()) == counts


def test_a_premise_that_no_longer_holds_mends_nothing():
    before, after = table([1, 1], ["failed"] * 2), table([0, 0], ["passed", "vacuous"])
    for name in ("a", None):
        assert Changes.between(before, after, name).mended.tolist() == [True, False]


def test_a_scenario_without_a_weight_is_counted_and_proves_nothing():
    changes = {"cost": Changes.between(table([0] * 40), table([0] * 20 + [1] * 20))}
    found = compare(changes, Weights(np.repeat([1.0, 0.0], 20)))["cost"]
    assert (found["broken"], found["verdict"], found["new_rate"]) == (20, "not shown", 0)
    assert compare(changes, Weights.equal(40))["cost"]["verdict"] == "worse"

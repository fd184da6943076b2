"""The table of single failures has only the columns that say something."""

from falsify.report.tables import failure_table

FINDING = {"id": 7, "mode": 0, "mode_size": 9, "cost": 0.5, "avoidable": "not shown"}


def rate(share):
    return {"share": share, "low": share, "high": share, "trials": 1}


def test_a_pair_of_obstacles_has_three_rates():
    pair = FINDING | {"likelihood": rate(1), "type": "Type-1", "alone": {"0": rate(0), "1": rate(0.5)}}
    header, (row,) = failure_table({"findings": [pair]})
    assert header == ["Id", "Cost", "#0 alone", "#1 alone", "Both", "Type"]
    assert row == ["7", "0.5", "0%", "50%", "100%", "Type-1"]


def test_one_obstacle_has_no_type():
    one = FINDING | {"likelihood": rate(1), "type": "Type-1"}
    assert failure_table({"findings": [one]})[0] == ["Id", "Cost", "Recurs"]

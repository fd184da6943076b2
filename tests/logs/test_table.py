from unittest.mock import patch

import numpy as np
import pytest
from checked_logs import as_csv, of_text
from hypothesis import given
from hypothesis import strategies as st

TIME = np.arange(101) / 10
CLEAR = "always gap > 2"


@pytest.mark.parametrize(
    "text",
    [
        "time,gap\n0,5\n0.5,1.5\n1,4",
        "\ufeffTime [s];GAP (m)\r\n0;5\r\n0,5;1,5\r\n\r\n1;4\r\n",
        "Drive 7\nExported;2024;5\n\nTime (ms)\tgap\tnote\n0\t5\ta\n500\t1.5\t\n1000\t4\tb\nEnd of file\n",
        "# time gap\n0 5\n5e-1  1.5\n1 4\n",
        't|gap\nms|m\n0|5\n# a remark\n500|"1.5"\n1000|4\nTotal|10.5\n',
        ",gap,time_us,altitude\n0,5,0,nan\n1,1.5,500000,nan\n2,4,1000000,nan\n",
        "timestamp,gap\n2025-03-01T23:59:59.5Z,5\n2025-03-02T01:00:00+01:00,1.5\n2025-03-02T00:00:00.5Z,4\n",
        "Time;gap\n12:00:59,5;5\n12:01:00,0;1,5\n12:01:00,5;4\n",
        "%time,gap\n1700000000000000000,5\n1700000000500000000,1.5\n1700000001000000000,4\n",
        "stamp,gap\n1700000000.1,5\n1700000000.6,1.5\n1700000001.1,4\n",
        "time,gap\n0 days 23:59:59.500000,5\n1 days 00:00:00,1.5\n1 days 00:00:00.500000,4\n",
        "Time,gap\n0 sec,5\n0.5 sec,1.5\n1 sec,4\n",
        "Time,gap\n31-Mar-2025 23:59:59.500,5\n01-Apr-2025 00:00:00.000,1.5\n01-Apr-2025 00:00:00.500,4\n",
        "% tout gap\n   0e+00   5e+00\n   5e-01   1.5e+00\n   1e+00   4e+00\n",
        '"t","T","gap"\n"0","300","5"\n"0.5","301","1.5"\n"1","302","4"\n',
        "t,time,Gap,gap\n9,0,0,5\n9,0.5,0,1.5\n9,1,0,4\n",
    ],
)
def test_a_log_gives_the_same_verdict_however_it_is_saved(tmp_path, text):
    assert of_text(tmp_path, text, "always[0,1] gap > 2")[:4] == ("failed", -0.5, 0.5, "")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_text_and_flags(tmp_path, separator):
    text = "time,mode,brake\n0,cruise,0\n1,stop,TRUE\n2,stop,False\n".replace(",", separator)
    assert of_text(tmp_path, text, "always (mode == 'stop' -> brake)").broke_at == 2
    assert of_text(tmp_path, text, "always (brake -> mode == 'stop')").result == "passed"
    assert "Mend the spelling" in of_text(tmp_path, text, "always mode != 'Stop'").message


def test_columns_and_the_unit_of_time_can_be_named(tmp_path):
    text = "tick,Range (m),obs[2]\n0,5,0\n500,1.5,0\n1000,4,0\n"
    settings = {"signals": {"time": "tick", "ego": {"gap": "range"}}, "time_unit": "ms"}
    assert of_text(tmp_path, text, "always ego.gap > 2 + obs[2]", **settings)[:3] == ("failed", -0.5, 0.5)
    assert "no column 'obs'" in of_text(tmp_path, text, "always obs < 1", **settings).message


def with_row(row, line):
    lines = as_csv(time=TIME, gap=5 + TIME, speed=TIME).splitlines()
    lines[row + 1] = line
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("time,gap\n", "no rows"),
        ("0,5\n1,5\n", "no rows below a header"),
        ("time,gap\n0,5\n", "only one instant"),
        ("time,gap\n0,5\n0,5\n", "only one instant"),
        ("time,gap,speed\n0,,1\n1,,1\n", "'gap' has no samples"),
        ("frame,gap\n0,5\n1,5\n", "no time column"),
        ("time [days],gap\n0,5\n1,5\n", "is in 'days'"),
        ("time,gap (m),gap (ft)\n0,5,16\n1,5,16\n", "Both 'gap (m)' and 'gap (ft)'"),
        ("time;gap\n0;1,234\n1;1,235\n", "thousands"),
        ("time,gap\n01/03/2025 12:00:00,5\n01/03/2025 12:00:01,5\n", "Line 2: the time is '01/03"),
        (with_row(50, "5,nan,1"), "Line 52: column 'gap' needs a finite number"),
        (with_row(50, "5,inf,1"), "Line 52"),
        (with_row(50, "5,,1"), "Line 52: column 'gap' has no value"),
        (with_row(100, "10,,1"), "Line 102"),
        (with_row(50, ",5,1"), "Line 52: the time is missing"),
        (with_row(50, "1,5,1"), "Line 52: the time goes back from 4.9 to 1"),
        (with_row(50, "5,5"), "Line 52 has 2 of 3 values"),
        (with_row(50, "5,5,1,1"), "Line 52 has 4 of 3 values"),
        (with_row(50, '5,5,"1'), "quotation mark"),
        (with_row(100, "Segmentation fault"), "Line 102 has 1 of 3"),
        (with_row(100, "END: the solver diverged"), "Line 102 has 1 of 3"),
        (with_row(50, "#####,1,1"), "Line 52: the time is '#####'"),
        (with_row(50, "#NV,1,1"), "Line 52: the time is '#NV'"),
        (with_row(100, "\0" * 50), "not UTF-8"),
        (with_row(100, "30,5,1"), "no sample from time 9.9 to 30"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_damaged_log_is_no_pass_and_the_cause_is_named(tmp_path, text, message):
    found = of_text(tmp_path, text, CLEAR)
    assert found.result == "errored"
    assert message in found.message


def test_a_file_that_is_cut_inside_a_line_never_passes(tmp_path):
    text = "time,gap,speed\n" + "".join(f"{time:.1f},{35 + time:.3f},{time:.2f}\n" for time in TIME[:15])
    for end in range(len(text) - 36, len(text) + 1):
        whole = "\n" in text[end - 1 : end + 1]
        assert of_text(tmp_path, text[:end], CLEAR).result == ("passed" if whole else "errored"), text[:end]
        passed = of_text(tmp_path, text[:end], CLEAR, duration=1.4).result == "passed"
        assert passed == (end >= len(text) - 1)


def test_a_cell_that_was_cut_is_no_failure(tmp_path):
    text = "time,gap\n" + "".join(f"{time:.1f},15.25\n" for time in TIME)
    assert of_text(tmp_path, text[:-5], CLEAR).result == "errored"


PIECES = ["", *',; \n\r"#.-x', "e9", "1e308", "nan", "inf", "time", "Total", "0:01"]


@pytest.mark.filterwarnings("error")
@given(
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 3), st.sampled_from(PIECES)), max_size=4),
    st.sampled_from([",", ";", " ", ", "]),
)
def test_damage_hides_no_failure_whichever_way_the_rows_are_split(tmp_path_factory, edits, separator):
    above, below = as_csv(time=TIME[:8], gap=5 + TIME[:8], mode=['"a"'] * 8), "0.8,1,a\n0.9,5,a\n"
    for place, length, piece in edits:
        place %= len(above)
        above = above[:place] + piece + above[place + length :]
    text, folder = f"{above}\n{below}".replace(",", separator), tmp_path_factory.getbasetemp()
    formula = "always (gap > 2 and mode != 'crash' and mode == 'a')"
    found = of_text(folder, text, formula)
    assert found.result in ("failed", "errored")
    with patch("falsify.logs.table.TableReader._at_once", return_value=None):
        assert repr(of_text(folder, text, formula)[:3]) == repr(found[:3])

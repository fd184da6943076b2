import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from falsify.core.errors import InputError
from falsify.readers import files
from falsify.readers.lines import coordinates, read_lines

POINTS = [[1.5, -2.25], [3.0, 4.5]]


def read(folder, text):
    path = folder / "table.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return coordinates(read_lines(path))


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2.25\n3,4.5",
        "\ufeffX,Y\r\n1.5,-2.25\r\n\r\n,\r\n3,4.5\r\n",
        "x,y\r1.5,\N{MINUS SIGN}2.25\r3,4.5\r",
        "y;x\n-2,25;1,5\n4,5;3\n",
        "1,5 -2,25\n3 4,5\n",
        '"x","y"\n"1,5","-2,25"\n"3","4,5"\n',
        "# y_m, x_m\n  -2.25e0   1.5\n 4.5\t3\n",
        "# x and y in metres\n1.5 -2.25\n3 4.5\n",
        "y [m] x [m]\n-2.25 1.5\n4.5 3\n",
        "sep=;\nLap of 3 May\nExported;2024;5\n\nY (mm);X (cm)\n-2250;150\n4500;300\nEnd of file\n",
        "t\tx\ty\ns\tmm\tmm\n0\t1500\t-2250\n1\t3000\t4500\n",
        "x,y\n-,-\n1.5,-2.25\n3,4.5\n",
        ",x,y,vx,x_max\n0,1.5,-2.25,9,9\n,x,y,vx,x_max\n1,3,4.5,9,9\nTotal,4.5,2.25,18,18\n",
        'x,y,note\n1.5,-2.25,"a, b\nc"\n3,4.5\n',
        "x,y\n1.5,-2.25\n# y,x\n3,4.5\n",
        "%time,field.pose.position.x,field.pose.position.y,field.pose.orientation.x\n0,1.5,-2.25,0\n1,3,4.5,0",
        "Nürburgring\nx,y\n1.5,-2.25\n3,4.5\n".encode("cp1252"),
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, text):
    np.testing.assert_allclose(read(tmp_path, text), POINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("x,y\n", "no rows of numbers"),
        ("x,y\n1,2\n\nnan,4\n", "line 4: column 'x' needs a finite number"),
        ("x,y\n1,2\n3,\n5,6\n", "line 3.*has nothing"),
        ("1,2\n#N/A,4\n5,6\n", "line 2.*#N/A"),
        ("oops,2\n3,4\n5,6\n", "line 1.*oops"),
        ("x,y\n1,2\n1_0,2\n", "line 3"),
        ("x;y\n1,234;2\n3;4\n", "thousands"),
        ('x,y\n"1,234",2\n"1,235",4\n', "thousands"),
        ("x;y\n1,234.5;2,5\n", "thousands"),
        ("x;y\n1,5;2\n1.234;4\n", "line 3.*decimal"),
        ("x,y\n1,5,2,5\n", "4 values"),
        ("t,x,y,v\n0,1,2,3\n1,2,3\n2,3,4,5\n", "line 3: 3 values"),
        ('x,y,note\n1,2,"a\n3,4,b\n5,6,c\n', "line 2: a quotation mark"),
        ('x y note\n1 2 a\n3 4 "b\n5 6 c\n', "line 3: a quotation mark"),
        ("lat,lon\n48.1,11.5\n48.2,11.6\n", "no x or y column"),
        ("x [px],y [px]\n1,2\n", "is in 'px'"),
        ("x,y,x_m\n1,2,3\n", "both 'x' and 'x_m'"),
        ("0,5,5\n1,4,6\n2,5,7\n", "unclear which are x and y"),
        ("x,y\n1,2\n".encode("utf-16"), "UTF-8"),
        ("1," * 60_000, "one row per line"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        'x,y\n"1,234.5",2\n"1,000",3\n',
        "x;y\n1.234,5;2\n1.000;3\n",
        "x;y\n1'234.5;2\n1'000;3\n",
        "x\ty\n1\N{NARROW NO-BREAK SPACE}234,5\t2\n1 000\t3\n",
    ],
)
def test_thousands_separators_are_read_where_the_column_shows_what_they_are(tmp_path, text):
    assert read(tmp_path, text).tolist() == [[1234.5, 2], [1000, 3]]


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        read_lines(tmp_path / "big.csv")


@settings(derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 3), min_size=1, max_size=6),
    order=st.permutations(range(3)),
    style=st.sampled_from([(",", "."), (", ", "."), (";", "."), (";", ","), ("\t", ","), (" ", ".")]),
    prefix=st.sampled_from(["", "# ", "A title\n\n"]),
)
def test_written_numbers_come_back_exactly(tmp_path_factory, rows, order, style, prefix):
    separator, mark = style
    cells = [
        ["x_m", "y_m", "speed"],
        *([f"{value:.17e}".replace(".", mark) for value in row] for row in rows),
    ]
    text = prefix + "\n".join(separator.join(row[i] for i in order) for row in cells)
    np.testing.assert_array_equal(read(tmp_path_factory.getbasetemp(), text), np.array(rows)[:, :2])


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    st.lists(st.sampled_from([*'xy12,,;\t "#.-\n\n\r[]m\x0c', "1,2\n", "x,y\n"]), max_size=25).map("".join)
)
def test_any_text_gives_finite_points_or_a_message(tmp_path_factory, text):
    try:
        points = read(tmp_path_factory.getbasetemp(), text)
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert np.isfinite(points).all()

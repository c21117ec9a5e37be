"""Tests unambiguous and ambiguous headers, titles and row labels."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from text_support import read_array, read_document

from cudatool import InputError
from cudatool.io.document import Labels
from cudatool.io.text.label_matching import normalize_label
from cudatool.io.text.writer import write_text

VALUES = [[5, 7], [6, 3]]


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ('name,"mass\n(kg)",y\nu,5,7\nv,6,3', ("mass\n(kg)", "y"), "uv"),
        ('"run\r\n1","run\r\n\r\n2"\r\n5,7\r\n6,3', ("run\n1", "run\n\n2"), ""),
        ('"a\n# b";"c ""d""\n1;2"\n5;7\n6;3', ("a\n# b", 'c "d"\n1;2'), ""),
        ('name\tx\ty\n"u\n1"\t5\t7\nv\t6\t3', "xy", ("u\n1", "v")),
        ('size,x,y\npipe 5",5,7\npipe 6",6,3', "xy", ('pipe 5"', 'pipe 6"')),
        ('# a "note\nx,y\n5,7\n6,3\n# end"', "xy", ""),
        ("x y\n1 5 7\n2 6 3", "xy", "12"),
        ("mass height\n1 5 7\n2 6 3", ("mass", "height"), "12"),
        ("s1 s2\n101 5 7\n205 6 3", ("s1", "s2"), ("101", "205")),
        ("mass\theight\n101\t5\t7\n205\t6\t3", ("mass", "height"), ("101", "205")),
        ("x,y\n9,5,7\n4,6,3", "xy", "94"),
        ('"2019" "2020"\n"8" 5 7\n"9" 6 3', ("2019", "2020"), "89"),
        ('"","2019","2020"\n"8",5,7\n"9",6,3', ("2019", "2020"), "89"),
        ('"country","2019","2020"\n"Chad",5,7\n"Peru",6,3', ("2019", "2020"), ("Chad", "Peru")),
        ("   x  y\n0  5  7\n1  6  3", "xy", "01"),
        (",0,1\n1,5,7\n0,6,3", "01", "10"),
        (",2019,2020\n0,5,7\n1,6,3", ("2019", "2020"), "01"),
        (",name,x,y\n0,u,5,7\n1,v,6,3", "xy", ("0 u", "1 v")),
        (",,x,y\n1,1,5,7\n1,2,6,3", "xy", ("1 1", "1 2")),
        ("2024-01-01,5,7\n2024-01-02,6,3", "", ("2024-01-01", "2024-01-02")),
        ("5,7,setosa\n6,3,setosa", "", ("setosa", "setosa")),
        ("run1,5,7\nrun2,6,3", "", ("run1", "run2")),
        ("Results,,\nname,x,y\nunit,m,s\nu,5,7\nv,6,3", "xy", "uv"),
        ("My results\n5 7\n6 3", ("My", "results"), ""),
        ("Results\n5,7\n6,3", "", ""),
        ("x,\n5,7\n6,3", "", ""),
        ("# x,y\n5,7\n6,3", "", ""),
        ("5,7\n#1,2\n6,3", "", ""),
    ],
)
def test_unambiguous_table_needs_no_option(text, columns, rows):
    document, _ = read_document(text)
    assert document.array.tolist() == VALUES
    assert (document.labels.columns, document.labels.rows) == (tuple(columns), tuple(rows))


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize(
    "rows", [("+/+", "-/-"), ("+/-", "WT"), ("1/2", "1/4"), ("5%", "10%"), ("<10", ">=10"), ("0-9", "65+"), ("+", "-")]
)
def test_symbolic_row_labels_are_read(rows, has_header, delimiter):
    text = "name,x,y\n" * has_header + f"{rows[0]},5,7\n{rows[1]},6,3\n"
    document, _ = read_document(text.replace(",", delimiter))
    assert (document.array.tolist(), document.labels.rows) == (VALUES, rows)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("country,2019,2020\nChad,5,7\nPeru,6,3", {"header": True}),
        ("Land,2020,2019\nChad,5,7\nPeru,6,3", {"header": True}),
        ("Population\ncountry,2019,2020\nChad,5,7\nPeru,6,3", {"header": True}),
        ("gene,0,24\nabc,5,7\nxyz,6,3", {"header": True}),
        ("well,4,8\nA1,5,7\nB1,6,3", {"header": True}),
        ("Ort,400,500\nBonn,5,7\nUlm,6,3", {"header": True}),
        ("2019,2020,country\n5,7,Chad\n6,3,Peru", {"header": True}),
        ("0,1\n5.0,7.0\n6.0,3.0", {"header": True}),
        ("2019,2020\n5.0,7.0\n6.0,3.0", {"header": True}),
        (",2.5,4\n8,5,7\n9,6,3", {"header": True}),
        (",2019,2020\n8,5,7\n9,6,3", {"index_col": 1}),
        ("Temp,25,37\nEcoli,5,7\nYeast,6,3", {"header": True}),
        ("t,1,2\nx,5.0,7\ny,6,3", {"header": True}),
        ("%,10,10\nx,5,7\ny,6,3", {"header": True}),
        ("2019,2020\n5,7\n6,3", {"header": True}),
        ("Bonn,5,7\nUlm,6,3", {"header": False}),
        ("$1,$2\n5,7\n6,3", {"header": True}),
        ("name,x,y\nann,absent,absent\nbob,5,7\ncy,6,3", {"header": True}),
        ("mass height\n101 5 7\n205 6 3", {"index_col": 1}),
        ("x,y\n0.5,5,7\n1.5,6,3", {"index_col": 1}),
        ("name,x,y\n7,5,7\nX,6,3", {"index_col": 1}),
        ("time,x,y\n1h,5,7\n2h,6,3", {"index_col": 1}),
        ("growth,x,y\n1.5%,5,7\n2%,6,3", {"index_col": 1}),
        ("name,x,y\n# of orders,5,7\nsales,6,3", {"no_comments": True}),
        (",x,y\n0,5,7\n#1,6,3", {"no_comments": True}),
    ],
)
def test_ambiguous_table_names_the_deciding_option(text, options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        read_array(text)
    assert read_array(text, **options)[0].tolist() == VALUES


@pytest.mark.parametrize("header", ["drug,0.1,1,10", "drug,405,410,415", "drug,1,2,3"])
def test_axis_scale_above_word_labels_is_ambiguous(header):
    text = f"{header}\naspirin,5,20,80\nplacebo,2,3,9"
    with pytest.raises(InputError, match="--header or --no-header"):
        read_array(text)
    assert read_array(text, header=False)[0].shape == (3, 3)


@pytest.mark.parametrize(
    ("text", "options", "first_row"),
    [
        (",2\n5,7\n6,3", {}, [np.nan, 2]),
        ("name,x,y\nBonn,,\nUlm,5,7\nKiel,6,3", {}, [np.nan, np.nan]),
        ("Bonn,1,\nUlm,5,7\nKiel,6,3", {}, [1, np.nan]),
        ("Bonn,,\nUlm,5,7\nKiel,6,3", {"header": False}, [np.nan, np.nan]),
    ],
)
def test_first_row_with_missing_values_is_not_dropped(text, options, first_row):
    with pytest.raises(InputError, match="--missing nan"):
        read_array(text)
    np.testing.assert_array_equal(read_array(text, missing="nan", **options)[0], [first_row, *VALUES])


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ("id,x,y\n101,5,7\n102,6,3", {"index_col": 1}, ("101", "102")),
        ("101,5,7\n102,6,3", {"index_col": 1}, ("101", "102")),
        ("id,name,x,y\n1,u,5,7\n2,v,6,3", {"index_col": 2}, ("1 u", "2 v")),
        ("id,2019,2020\n1,5,7\n2,6,3", {"index_col": 1, "header": True}, ("1", "2")),
        (",y\n5,7\n6,3", {"index_col": 0}, ()),
        ("x y\nu 5 7\nv 6 3", {"header": True}, ("u", "v")),
        ("2019 2020\n1 5 7\n2 6 3", {"header": True}, ("1", "2")),
        ("Title\nu,5,7\nv,6,3", {"header": False}, ("u", "v")),
    ],
)
def test_options_select_the_labels(text, options, rows):
    document, _ = read_document(text, **options)
    assert (document.array.tolist(), document.labels.rows) == (VALUES, rows)


def test_index_col_must_leave_values():
    with pytest.raises(InputError, match="--index-col is 2"):
        read_array("1,2\n3,4", index_col=2)
    with pytest.raises(InputError, match="line 1, column 1"):
        read_array("u,2\nv,4", index_col=0)


def test_line_numbers_count_quoted_line_breaks():
    with pytest.raises(InputError, match="line 4, column 2"):
        read_array('"a\nb",c\n1,2\n3,x\n5,6')


@pytest.mark.parametrize("columns", [None, ["x", "y", "z"]])
@pytest.mark.parametrize("index", [None, [3, 1, 0, 2], [10, 20, 40, 70], list("tuvw")])
@pytest.mark.parametrize("dtype", [int, float])
def test_pandas_output_is_read(columns, index, dtype):
    frame = pd.DataFrame(np.arange(12, dtype=dtype).reshape(4, 3), index, columns)
    np.testing.assert_array_equal(read_array(frame.to_csv())[0], frame.to_numpy())


LABELS = st.sampled_from(
    ["u", "Bonn", "country", "2019", "2020", "0", "1", "0.5", "1,5", "-3", "+/+", "=x", "# of", "a b", "a\nb", 'a "b"',
     "5%", "1h", "a|b", "a;b", "2024-01-01", "nan", "é"]
)  # fmt: skip


@settings(max_examples=400, derandomize=True)
@given(st.data(), st.integers(1, 3), st.integers(1, 3), st.sampled_from(",\t "), st.sampled_from([int, float]))
def test_written_table_round_trips(data, row_count, column_count, separator, dtype):
    def draw_labels(count):
        return data.draw(st.just(()) | st.tuples(*[LABELS] * count))

    labels = Labels(draw_labels(column_count), draw_labels(row_count), data.draw(st.sampled_from(["", "id", "7"])))
    start = data.draw(st.sampled_from([0, 2019]))
    array = np.arange(row_count * column_count, dtype=dtype).reshape(row_count, column_count)
    array[0] += start
    write_text(stream := io.BytesIO(), array, separator, labels)
    document, _ = read_document(stream.getvalue())
    assert document.array.tolist() == array.tolist()
    for expected, actual in ((labels.rows, document.labels.rows), (labels.columns, document.labels.columns)):
        assert not expected or list(map(normalize_label, actual)) == list(map(normalize_label, expected))


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n3,4,5\n",
        "0,1,2\n0,2,4\n",
        "0,1,2\n2,0,1\n",
        "0,1,2\n-1,0,1\n-2,-1,0\n",
        "0,1,2\n50,7,9\n",
        "2019,2020\n2021,1999\n",
    ],
)
def test_regular_integer_matrix_round_trips_unchanged(text):
    write_text(stream := io.BytesIO(), read_array(text)[0])
    assert stream.getvalue().decode() == text


@pytest.mark.parametrize(
    ("text", "header", "has_hint"),
    [
        ("a,b\n1,5%\n2,6%", True, False),
        ("a,b\n1,5%\n2,6%", None, False),
        ("1,x\n2,6", False, False),
        ("1,x\n2,6", None, True),
    ],
)
def test_header_option_is_suggested_only_if_it_would_skip_the_row(text, header, has_hint):
    with pytest.raises(InputError, match="is not a number") as error:
        read_array(text, header=header)
    assert ("--header" in str(error.value)) == has_hint

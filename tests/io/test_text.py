"""Tests the dialects, number formats and errors of the text reader."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_arrays_equal, run_cli
from text_support import read_array

from cudatool import InputError
from cudatool.io.text.lines import MAX_LINES

INTEGERS, FLOATS = np.array([[1, 2], [3, 4]]), np.array([[1.5, 2.5], [3, 4]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, INTEGERS) for text in ("1,2\n3,4", "1\t2\n3\t4\n", "  1   2\n 3 \t4 \n", "1;2\n3;4", "1|2\n3|4")),
        *((text, INTEGERS) for text in ("1, 2\r\n3, 4\r\n", "1,2\r3,4\r", '"1","2"\n"3", "4"', "1,2,\n3,4,,\n")),
        *((text, INTEGERS) for text in ("# a\n1,2 # b\n\n \n+3,4\n,\n", "sep=;\n1;2\n3;4", ",1,2\n,3,4\n")),
        *(
            ("1,2\n3,4\n".encode(name), INTEGERS)
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ),
        *(
            (text, FLOATS)
            for text in ("\ufeff1,5;2,5\r\n3,0;4,0\r\n", "1,5\t2,5\n3\t4", "1,5 2,5\n3 4", "1.5;2.5\n3;4")
        ),
        *((text, FLOATS) for text in ('"1,5","2,5"\n3,4', "15e-1,2.5\n3,4.", "0.15D+01 2.5\n3 4")),
        ("9007199254740993,-9223372036854775808", np.array([[9007199254740993, -(2**63)]])),
        ("18446744073709551615,1", np.array([[2**64 - 1, 1]], "u8")),
        ("1\n2\n", np.array([[1], [2]])),
        ("0,1\n2,3\n", np.array([[0, 1], [2, 3]])),
        ("1.234,5;2\n1.000;3", np.array([[1234.5, 2], [1000, 3]])),
        ('"1,234.5",2\n"1,000",3', np.array([[1234.5, 2], [1000, 3]])),
        ("1 234,5;\u22122\n1\u00a0000;3", np.array([[1234.5, -2], [1000, 3]])),
        ("1,234;2,345", np.array([[1.234, 2.345]])),
        ("1;2\n" * 99 + "1,5;2", np.array([[1.0, 2]] * 99 + [[1.5, 2]])),
        ("NaN,-Inf\nnan,Infinity", np.array([[np.nan, -np.inf], [np.nan, np.inf]])),
        ("(1+2j),3-4i\n5,-2j", np.array([[1 + 2j, 3 - 4j], [5, -2j]])),
    ],
)
def test_common_dialects_parse_without_warning(text, expected):
    array, warnings = read_array(text)
    assert_arrays_equal(array, expected)
    assert not warnings


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("a,b\n1.5,2.5\n3,4", "header"),
        ("Größe;Höhe\n1,5;2,5\n3;4".encode("cp1252"), "header"),
        ("Results; run 2\nExported,2024\n\nfirst one,second\n1.5,2.5\n3,4", "lines 1 to 4"),
        ("Table 1 of 2\n1.5 2.5\n3 4", "title"),
        ("Results,\n1.5,2.5\n3,4", "title"),
        (",0,1\n0,1.5,2.5\n1,3,4", "index"),
        ("\ta\tb\n7\t1.5\t2.5\n9\t3\t4", "index"),
        ('"","V1","V2"\n"1",1.5,2.5\n"2",3,4', "index"),
        ('"V1" "V2"\n"1" 1.5 2.5\n"2" 3 4', "index"),
        ("Unnamed: 0,a,b\n0,1.5,2.5\n1,3,4", "index"),
        (",2019,2020\nNew York,1.5,2.5\nRow 2,3,4", "labels"),
        ('name,x,y\n"a, b",1.5,2.5\n"#2 pick",3,4', "labels"),
        ("2024-01-01,1.5,2.5\n2024-01-02,3,4", "labels"),
        ("1.5,2.5,setosa\n3,4,setosa", "labels"),
    ],
)
def test_titles_and_labels_are_skipped_with_warning(text, skipped):
    array, warnings = read_array(text)
    assert_arrays_equal(array, FLOATS)
    assert skipped in warnings


def test_header_option_decides_the_first_row():
    assert_arrays_equal(read_array("0,1\n1.5,2.5\n3,4", header=True)[0], FLOATS)
    assert read_array("0,1\n1.5,2.5\n3,4", header=False)[1] == ""
    assert_arrays_equal(read_array("a,b\n1,2\n3,4", header=True)[0], INTEGERS)
    assert_arrays_equal(read_array("id,2019\n1,2\n3,4", header=True)[0], INTEGERS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,5\n6,7,8", "line 2, column 3"),
        ("1,2\n3,4\n5,6,7", "line 3, column 3"),
        ("1,2\n3,4,5", "line 2, column 3"),
        ("1,2,3\n4,,6", "line 2, column 2: the cell is empty"),
        ("1\t2\t3\n4\t\t6", "line 2, column 2: the cell is empty"),
        ("1\t\t3\n4\t\t6", "line 1, column 2: the cell is empty"),
        ("1,2\n,4\n5,6", "line 2, column 1: the cell is empty"),
        ('1\n""\n3', "line 2, column 1"),
        ("a,b,c\n1,2,\n3,4,", "line 2, column 3 is empty"),
        ("1,x,3\n4,5,6", "line 1, column 2: 'x' is not a number"),
        ("x,2,3\n4,5,6", "line 1, column 1: 'x' is not a number"),
        ("x,2\n4,5,6\n7,8,9\n1,2,3\n4,5,y", "line 5, column 3"),
        ("a,b\nx,2\n4,5", "line 2, column 1"),
        ("NA,NA\n1,2", "line 1, column 1"),
        ("1,2\n#N/A,4\n5,6", "line 2, column 1"),
        ("1,2\n3,#DIV/0!\n5,6", "line 2, column 2"),
        ("1,2\n3,4\nTotal,6", "line 3, column 1"),
        ("7,1\n" + "x,1\n" * 99, "line 1, column 1"),
        ("1,5%\n2,6%", "line 1, column 2"),
        ("$1,5\n$2,6", "line 1, column 1"),
        ("1,5 kg\n2,6 kg", "line 1, column 2"),
        ("1,(5)\n2,1j", "line 1, column 2"),
        ("1,1_000\n2,3", "line 1, column 2"),
        ("1,1e999", "line 1, column 2: 1e999 is too large"),
        ("1,99999999999999999999", "line 1, column 2: .* --dtype"),
        ("1,5;2.5\n3;4", "line 1, column 2: .*--decimal"),
        ("1,234\t5\n2,345\t6", "--decimal"),
        ("1.234;5\n2.345;6", "--decimal"),
        ("1,50\n2,05", "--decimal"),
        ("1,5\n2\n3,25", "--decimal"),
        ("", "no numbers"),
        ("only words\n", "no numbers"),
    ],
)
def test_errors_name_the_location_or_the_option(text, message):
    with pytest.raises(InputError, match=message):
        read_array(text)


def test_options_resolve_ambiguous_number_formats(working_directory):
    assert read_array("1,234\t5", decimal=",")[0].tolist() == [[1.234, 5]]
    assert read_array("1,234\t5", decimal=".")[0].tolist() == [[1234, 5]]
    assert read_array("1,50\n2,05", decimal=",")[0].tolist() == [[1.5], [2.05]]
    assert read_array("1,50\n2,05", delimiter=",")[0].tolist() == [[1, 50], [2, 5]]
    assert run_cli("transpose - --delimiter : --dtype f8", stdin="1:100000000000000000000").stdout == "1.0\n1e+20\n"


def test_summary_row_triggers_warning():
    assert "line 4 looks like a summary" in read_array("name,x\na,1\nb,2\nTotal,3")[1]


def test_long_integer_among_floats_is_rounded_only_on_request():
    with pytest.raises(InputError, match="--dtype float64"):
        read_array("9007199254740993,0.5")
    assert read_array("9007199254740993,0.5", allows_rounding=True)[0].tolist() == [[2.0**53, 0.5]]


def test_too_many_lines_are_refused():
    with pytest.raises(InputError, match="may have 50,000,000"):
        read_array(b"\n" * (MAX_LINES + 1))


SAMPLES = [
    "1,2\n3,4\n",
    "t\na;b\n1,5;2\n3;4\n",
    ',0,1\n0,"1.5",nan\n1,2e3,1+2j\n',
    "x 1 2 # c\ny 3 4\n",
    "a,b\nTrue,NA\n#NV,False\n",
]
FRAGMENTS = [*',;\t "#\n\r.-+e0j()\0\ufeff\u00b2\u0661', "nan", "True", "#N/A", "###", "sep=", "9" * 30, "9" * 5000]


@settings(max_examples=1500)
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3), st.sampled_from(["", *FRAGMENTS])), max_size=5),
    st.sampled_from(
        [
            {},
            {"header": True},
            {"header": False},
            {"decimal": ","},
            {"delimiter": ";"},
            {"missing": "nan"},
            {"no_comments": True},
            {"index_col": 0},
            {"index_col": 1},
            {"index_col": 2, "missing": "nan"},
        ]
    ),
)
def test_mutated_text_yields_table_or_input_error(text, edits, options):
    for offset, deleted_count, fragment in edits:
        text = text[:offset] + fragment + text[offset + deleted_count :]
    with suppress(InputError):
        array, _ = read_array(text, **options)
        assert (array.ndim, array.size > 0) == (2, True)


@given(st.binary(max_size=60))
def test_arbitrary_bytes_yield_table_or_input_error(content):
    with suppress(InputError):
        assert read_array(content)[0].ndim == 2

"""Tests cells that start with #, missing values, and booleans."""

import numpy as np
import pytest
from support import assert_arrays_equal
from text_support import read_array

from cudatool import InputError

NAN = np.nan
ERRORS = ["#N/A", "#N/D", "#NV", "###", "#ДЕЛ/0!", "#Н/Д", "#¡VALOR!", "#¿NOMBRE?", "#HIÁNYZIK", "#名前?", "Err:502"]  # noqa: RUF001


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("delimiter", ",;\t |")
def test_error_value_is_a_cell_at_every_position(error, delimiter):
    for row, column in np.ndindex(3, 3):
        cells = np.arange(1, 10).reshape(3, 3).astype(str).astype(object)
        cells[row, column] = error
        with pytest.raises(InputError, match=f"line {row + 1}, column {column + 1}"):
            read_array("\n".join(map(delimiter.join, cells)))
    with pytest.raises(InputError, match="line 2, column 1"):
        read_array(f"1\n{error}\n3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,#a,2", "line 1, column 2"),
        ("1 ### 3\n4 ### 6", "line 1, column 2"),
        ("1,#a,2\n3,#b,4", "line 1, column 2"),
        ("1,2\n3,#a\n5,6", "line 2, column 2: '#a'"),
        ("1;2\n#UNHEARD;4\n5;6", "line 2, column 1"),
        ("1;2\n#NV;#NV", "line 2, column 1"),
        ("#NV;2\n#NV;4", "line 1, column 1"),
        ("1,#NV\n2,#NV", "line 1, column 2"),
        ("1,2\n#N/A Invalid Security,4", "line 2, column 1"),
        ('"a","b"\nNA,1\n2,3', "line 2, column 1: 'NA' is not a number; --missing nan reads it as NaN$"),
        ("1,2,3\n4,5,\n7,8,", "--missing nan"),
        ("#1,2,3\n#2,4,5", "--no-comments"),
        ("True,False\nTrue,2", "line 1, column 1|line 2, column 2"),
        ("True,False\nNA,True", "line 2, column 1.*--missing nan"),
        ("1.5,True\n2.5,False", "line 1, column"),
    ],
)
def test_invalid_cell_is_reported_and_not_dropped(text, message):
    with pytest.raises(InputError, match=message):
        read_array(text)


@pytest.mark.parametrize(
    "text",
    [
        "# x, y\n1,2\n# note, see below\n3,4\n#END",
        "# size, 2\n1,2 # a, 5\n3,4,# b",
        "########\n# title\n########\n1 2\n# block 2 of 3\n#TODO\n3 4 #5",
        "#I/O test\n#X Y\n1 2 ### note\n#####\n3 4",
        "1\t2\t#note\n\n3\t4\t#note\n\t\n",
        "#Really?\n1 2 ### row 1\n# ---\n# 2024\n3 4",
        "1,2\n\n  \n\t\n3,4\n,\n,\n",
    ],
)
def test_comments_and_padding_trigger_no_warning(text):
    array, warnings = read_array(text)
    assert (array.tolist(), warnings) == ([[1, 2], [3, 4]], "")


def test_single_column_comments_trigger_no_warning():
    array, warnings = read_array("####\n# title\n####\n1\n# note\n#note\n2")
    assert (array.tolist(), warnings) == ([[1], [2]], "")


@pytest.mark.parametrize("label", ["# of orders", "#1", "#FF0000", "#"])
@pytest.mark.parametrize("position", range(3))
def test_row_label_starting_with_hash_requires_no_comments(label, position):
    names = ["sales", "returns"]
    names.insert(position, label)
    text = "\n".join(f"{name},{row},7" for row, name in enumerate(names))
    with pytest.raises(InputError, match=f"line {position + 1} .*--no-comments"):
        read_array(text)
    assert read_array(text, no_comments=True, header=False)[0].tolist() == [[0, 7], [1, 7], [2, 7]]


def test_hash_inside_label_is_not_a_comment():
    assert read_array("n,x1,x2\nItem # 1,1,2\nItem # 2,3,4")[0].tolist() == [[1, 2], [3, 4]]
    assert read_array("Sample #,x,y\nItem #1,1,2\nItem # 2,3,4")[0].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("text", ["1,2\n,\n5,6", "1\t2\n\t\n5\t6\n\t\n", 'a;b\n1;2\n"";""\n5;6'])
def test_row_of_separators_requires_missing_option(text):
    with pytest.raises(InputError, match="--missing nan"):
        read_array(text)
    assert_arrays_equal(read_array(text, missing="nan")[0], np.array([[1, 2], [NAN, NAN], [5, 6]]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",2.5\n3.0,4.0\n5.0,6.0", [[NAN, 2.5], [3, 4], [5, 6]]),
        (",2\n3,4", [[NAN, 2], [3, 4]]),
        ("NA,N/A\n1,null\n-,#NV", [[NAN, NAN], [1, NAN], [NAN, NAN]]),
        (",\n1,2", [[NAN, NAN], [1, 2]]),
        ("1,2,3\n" + "4,5,\n" * 50, [[1, 2, 3]] + [[4, 5, NAN]] * 50),
        ("1,2\n" + ",4\n" * 50, [[1, 2]] + [[NAN, 4]] * 50),
        ("1,2\n" + "NA,NA\n" * 50, [[1, 2]] + [[NAN, NAN]] * 50),
        ("1,\n,4", [[1, NAN], [NAN, 4]]),
        ("a,b,c\n,2,\n,4,", [[NAN, 2, NAN], [NAN, 4, NAN]]),
        ("a,1,\nb,2,3", [[1, NAN], [2, 3]]),
        ("name,x,y\na,,\nb,2,3", [[NAN, NAN], [2, 3]]),
        ("Title,,\n,,\nname,x,y\na,1,\nb,2,3", [[1, NAN], [2, 3]]),
        (",0,1\n0,,2.5\n1,3,", [[NAN, 2.5], [3, NAN]]),
        (",2019,2020\na,1,\nb,3,4", [[1, NAN], [3, 4]]),
        ('"x" "y"\n"1" NA 2\n"2" 3 NA', [[NAN, 2], [3, NAN]]),
        ('x\n1\n""\n3', [[1], [NAN], [3]]),
        ("1,5;\n.;2,5", [[1.5, NAN], [NAN, 2.5]]),
        ("1\t\t3\n\t5\t", [[1, NAN, 3], [NAN, 5, NAN]]),
        ("True,\nFalse,True", [[1, NAN], [0, 1]]),
        ("1,2,\n3,4,", [[1, 2], [3, 4]]),
    ],
)
def test_missing_cells_become_nan(text, expected):
    assert_arrays_equal(read_array(text, missing="nan")[0], np.array(expected))


def test_empty_corner_above_index_requires_header_option():
    text = ",2019,2020\n0,1.5,\n1,3,4"
    with pytest.raises(InputError, match="--header"):
        read_array(text, missing="nan")
    assert_arrays_equal(read_array(text, missing="nan", header=True)[0], np.array([[1.5, NAN], [3, 4]]))
    assert read_array(",2.5\n3.0,4.0\n5.0,6.0", missing="nan")[1] == ""


def test_error_values_become_nan_but_overflow_markers_are_rejected():
    array, warnings = read_array("1,#N/A\n#DIV/0!,4", missing="nan")
    assert_arrays_equal(array, np.array([[1, NAN], [NAN, 4]]))
    assert "#DIV/0! at line 2, column 1" in warnings
    with pytest.raises(InputError, match="widen"):
        read_array("1,2\n###,4", missing="nan")


@pytest.mark.parametrize(
    "text",
    [
        "True,False\nFalse,False",
        "TRUE;FALSE\r\nFALSE;FALSE\r\n",
        "true false\nfalse false",
        "a,b\nTrue,False\nFalse,False",
        ",0,1\n0,True,False\n1,False,False",
        '"","V1","V2"\n"1",TRUE,FALSE\n"2",FALSE,FALSE',
        "name\tx\ty\nr1\tTrue\tFalse\nr2\tFalse\tFalse",
    ],
)
def test_true_and_false_are_read_as_bool(text):
    assert_arrays_equal(read_array(text)[0], np.array([[True, False], [False, False]]))


@pytest.mark.parametrize("text", ["true,pred\n1,2\n3,4", ",a,b\nFalse,1,2\nTrue,3,4", "a,b,c\n1,2,maybe\n3,4,True"])
def test_booleans_beside_numbers_are_labels(text):
    assert read_array(text)[0].tolist() == [[1, 2], [3, 4]]

"""Tests that labeled tables are combined by label."""

from pathlib import Path

import pandas as pd
import pytest
from support import run_cli
from text_support import read_document

from cudatool import InputError
from cudatool.api.dataframes import check_label_alignment
from cudatool.io.text.alignment import align_tables

ELEMENTWISE, PRODUCT = ((0, 0), (1, 1)), ((1, 0),)
TABLE = "name,x,y\nu,1,2\nv,3,4"
TABLE_WITH_IDS = "id,x,y\n101,1,2\n102,3,4"


def align_texts(first, second, axis_pairs=ELEMENTWISE, **options):
    return align_tables(read_document(first, **options)[0], read_document(second, **options)[0], axis_pairs)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (TABLE, "name,y,x\nv,40,30\nu,20,10", [[10, 20], [30, 40]]),
        (TABLE, "y,x\n20,10\n40,30", [[10, 20], [30, 40]]),
        (TABLE, "10,20\n30,40", [[10, 20], [30, 40]]),
        (TABLE, "name,y,x\nmean,20,10", [[10, 20]]),
        (TABLE, "name,weight\nv,30\nu,10", [[10], [30]]),
        (TABLE, ",0,1\n0,10,20\n1,30,40", [[10, 20], [30, 40]]),
        (TABLE, "# y,x\n20,10\n40,30", [[10, 20], [30, 40]]),
        ("# x y\n1 2", "# y x\n20 10", [[10, 20]]),
        ("# dark frame\n1 2", "# raw image\n10 20", [[10, 20]]),
        ("name,price\nu,1\nv,2", "name,count\nv,20\nu,10", [[10], [20]]),
        ("name,price\nu,1\nv,2", "v,u\n20,10", [[10, 20]]),
        ("u,v\n1,2", "name,price\nv,20\nu,10", [[10], [20]]),
        (",x,y\n0,1,2\n1,3,4", ",x,y\n1,30,40\n0,10,20", [[10, 20], [30, 40]]),
        ("name,x,x\nu,1,2\nu,3,4", "name,x,x\nu,10,20\nu,30,40", [[10, 20], [30, 40]]),
        (",x,y\nx,1,2\ny,3,4", ",y,x\ny,40,30\nx,20,10", [[10, 20], [30, 40]]),
        ("=a,b c,é\n1,2,3", "e\u0301, b  c ,'=a\n30,20,10", [[10, 20, 30]]),
        ("p,p,q,q\nx,y,x,y\n1,2,3,4", "q,q,p,p\nx,y,x,y\n30,40,10,20", [[10, 20, 30, 40]]),
        ("name,kind,x\nu,p,1\nu,q,2", "name,kind,x\nu,q,20\nu,p,10", [[10], [20]]),
    ],
)
def test_elementwise_operand_is_aligned(first, second, expected):
    assert align_texts(first, second).array.tolist() == expected


def test_labels_are_reordered_with_the_values():
    labels = align_texts(TABLE, "key,y,x\nv,40,30\nu,20,10").labels
    assert (labels.columns, labels.rows, labels.corner) == (("x", "y"), ("u", "v"), "key")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (TABLE, "name,x,z\nu,1,2\nv,3,4", "only A's columns have 'y', and only B's columns have 'z'"),
        (TABLE, "p,q\n1,2\n3,4", "only B's columns have 'p', 'q'"),
        (TABLE, TABLE + "\nw,5,6", "only B's rows have 'w'"),
        (TABLE, ",u,v\nx,1,3\ny,2,4", "transpose B"),
        ("x,y\n1,2\n3,4", "name,mean\ny,1\nx,3", "transpose B"),
        ("alice,1,2", "bob,10,20", "only A's rows have 'alice', and only B's rows have 'bob'"),
        (",x,y\nalice,1,2", ",x,y\nbob,10,20", "only B's rows have 'bob'"),
        (",x\nalice,1", ",x\nbob,10", "only B's rows have 'bob'"),
        ("x,x,y\n1,2,3", "x,y,x\n1,2,3", "duplicates of 'x'"),
        ("x,,z\n1,2,3", "x,y,z\n1,2,3", "only B's columns have 'y'"),
        (",x\n0,1\n1,2", ",x\n1,1\n2,2", "only A's rows have '0'"),
        (",x\n0,1\n1,2", ",x\n4,1\n7,2", "only B's rows have '4', '7'"),
    ],
)
def test_different_labels_are_refused(first, second, message):
    with pytest.raises(InputError, match=f"{message}.*convert"):
        align_texts(first, second)


def test_product_aligns_only_the_contracted_axis():
    assert align_texts(TABLE, ",q,p\ny,3,4\nx,1,2", PRODUCT).array.tolist() == [[1, 2], [3, 4]]
    r_matrix = '"","V1","V2"\n"1",1,2\n"2",3,4'
    assert align_texts(r_matrix, r_matrix, PRODUCT).array.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="only B's rows have 'u', 'v'"):
        align_texts(TABLE, TABLE, PRODUCT)
    with pytest.raises(InputError, match="only B's rows have 'bob'"):
        align_texts("alice,1,2", "bob,3,4", ((0, 0),))


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("id,y,x\n102,40,30\n101,20,10", [[10, 20], [30, 40]]),
        ("102,30\n101,10", [[10], [30]]),
        ("y,x\n20,10", [[10, 20]]),
        ("10,20", [[10, 20]]),
        ("10,20\n30,40", [[10, 20], [30, 40]]),
        ("10\n30", [[10], [30]]),
    ],
)
def test_index_col_applies_to_the_inputs_that_have_an_index(second, expected):
    assert align_texts(TABLE_WITH_IDS, second, index_col=1).array.tolist() == expected


@pytest.mark.parametrize(("first", "second"), [("x,y\n10,20", TABLE_WITH_IDS), (TABLE_WITH_IDS, "101,5")])
def test_ambiguous_index_col_is_refused(first, second):
    with pytest.raises(InputError, match="--index-col applies to both"):
        align_texts(first, second, index_col=1)


@pytest.mark.parametrize("option", ["", "--labels"])
def test_batch_aligns_the_shared_operand_with_each_input(working_directory, option):
    Path("a.csv").write_text(TABLE)
    Path("b.csv").write_text("name,y,x\nv,4,3\nu,2,1")
    Path("offsets.csv").write_text("name,y,x\nu,20,10\nv,40,30")
    run_cli(f"add --with offsets.csv --out-dir sums a.csv b.csv {option}")
    assert read_document(Path("sums/a.csv").read_text())[0].array.tolist() == [[11, 22], [33, 44]]
    assert read_document(Path("sums/b.csv").read_text())[0].array.tolist() == [[44, 33], [22, 11]]


def test_commands_print_aligned_results(working_directory):
    Path("a.csv").write_text(TABLE)
    Path("b.csv").write_text("name,y,x\nv,40,30\nu,20,10")
    assert run_cli("subtract b.csv a.csv --labels").stdout == "name,y,x\nv,36,27\nu,18,9\n"
    assert run_cli("matmul a.csv b.csv --transpose-b --labels").stdout == "name,v,u\nu,110,50\nv,250,110\n"
    run_cli("convert b.csv b.npy")
    assert run_cli("add a.csv b.npy").stdout == "41,32\n23,14\n"


@pytest.mark.parametrize(
    ("second", "columns"),
    [
        ("city,stock\nUlm,20\nBonn,10", ("0",)),
        (",Ulm,Bonn\nstock,20,10", ("0",)),
        ("city,price\nUlm,20\nBonn,10", ("price",)),
        ("10\n20", ("price",)),
    ],
)
def test_column_name_is_kept_only_if_no_operand_contradicts_it(working_directory, second, columns):
    Path("a.csv").write_text("city,price\nBonn,1\nUlm,2")
    Path("b.csv").write_text(second)
    document, _ = read_document(run_cli("multiply a.csv b.csv --labels").stdout)
    assert document.array.tolist() == [[10], [40]]
    assert (document.labels.columns, document.labels.rows) == (columns, ("Bonn", "Ulm"))


FRAME = pd.DataFrame([[1, 2], [3, 4]], ["u", "v"], ["x", "y"])


@pytest.mark.parametrize(
    ("first", "second", "axis_pairs"),
    [
        (FRAME, FRAME[["y", "x"]], ELEMENTWISE),
        (FRAME, FRAME.iloc[::-1], ELEMENTWISE),
        (FRAME, FRAME.T, ELEMENTWISE),
        (FRAME.iloc[:1], FRAME.iloc[1:], ELEMENTWISE),
        (FRAME, FRAME["x"], ELEMENTWISE),
        (FRAME["x"], FRAME["y"].iloc[::-1], ELEMENTWISE),
        (FRAME, FRAME, PRODUCT),
        (FRAME, FRAME.mean().iloc[::-1], PRODUCT),
    ],
)
def test_misaligned_dataframes_are_refused(first, second, axis_pairs):
    with pytest.raises(InputError, match="to_numpy"):
        check_label_alignment(first, second, axis_pairs)


@pytest.mark.parametrize(
    ("first", "second", "axis_pairs"),
    [
        (FRAME, FRAME * 2, ELEMENTWISE),
        (FRAME, FRAME.mean(), ELEMENTWISE),
        (FRAME, FRAME.agg(["mean"]), ELEMENTWISE),
        (FRAME, FRAME.to_numpy(), ELEMENTWISE),
        (FRAME, FRAME.T, PRODUCT),
        (FRAME, FRAME, ((0, 0),)),
        (FRAME["x"], FRAME, PRODUCT),
    ],
)
def test_aligned_dataframes_are_accepted(first, second, axis_pairs):
    assert check_label_alignment(first, second, axis_pairs) is None

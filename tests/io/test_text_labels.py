"""Tests the extraction and the encodings of labels."""

import pytest
from support import run_cli
from text_support import read_array, read_document

from cudatool import InputError


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("1,2\n3,4", "", ""),
        ("Title\na,b\n1,2\n3,4", "ab", ""),
        ("a,b\n[m],[s]\n1,2\n3,4", "ab", ""),
        (",a,b\n7,1,2\n9,3,4", "ab", "79"),
        ('"a" "b"\n"x" 1 2\n"y" 3 4', "ab", "xy"),
        ("a b\nx 1 2\ny 3 4", "ab", "xy"),
        ("a,b,kind\n1,2,x\n3,4,y", "ab", "xy"),
        ("x,1,2\nx,3,4", "", "xx"),
    ],
)
def test_labels_are_extracted(text, columns, rows):
    labels = read_document(text)[0].labels
    assert (labels.columns, labels.rows) == (tuple(columns), tuple(rows))


def test_warning_lists_label_columns_as_a_range():
    array, warnings = read_array(("x," * 40_000 + "1\n") * 2, delimiter=",")
    assert (array.tolist(), "column 1 to 40000)" in warnings) == ([[1], [1]], True)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ("Цена", "Длина")),
        ("gbk", ("温度", "湿度")),
        ("cp932", ("ソート", "表")),
        ("cp949", ("이름", "가격")),
        ("cp850", ("Größe", "ü")),
        ("cp1252", ("€", "m²")),
        ("utf-8-sig", ("µ", "°")),
        ("utf-16-le", ("Größe", "名")),
    ],
)
@pytest.mark.parametrize("rows", [1, 2, 500])
def test_encoding_option_affects_only_labels(encoding, names, rows):
    content = (";".join(names) + "\n1;2" * rows + "\n").encode(encoding)
    assert read_array(content)[0].tolist() == [[1, 2]] * rows
    assert read_document(content, encoding=encoding)[0].labels.columns == names


def test_decoding_error_names_encoding_option():
    with pytest.raises(InputError, match="--encoding"):
        read_array("é\n1".encode("latin-1"), encoding="utf-8")
    assert read_array("1,2".encode("utf-8-sig"), encoding="utf-8")[0].tolist() == [[1, 2]]


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_unknown_encoding_is_a_usage_error(working_directory, name):
    assert "--encoding" in run_cli(f"transpose - --encoding {name}", stdin="1", status=2).stderr

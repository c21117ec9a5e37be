"""Tests the detection of content that overwriting a text input would lose."""

from pathlib import Path

import pytest
from support import run_cli

from cudatool.io.document import Labels
from cudatool.io.text.preservation import list_lost_labels


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x,y\n1,2", "", "header"),
        ("u,1,2", "", "row labels"),
        ("Title\nx,y\n1,2", "--labels", "title"),
        ("x,y\n[m],[s]\n1,2", "--labels", "title"),
        ("# note\n1,2", "", "comments"),
        ("name,kind,x\nu,p,1", "--labels", "separate label columns"),
        ("x,y,kind\n1,2,p", "--labels", "columns at the right"),
        ("=x,y\n1,2", "--labels", "formula"),
        ("sep=,\n1,2", "", "sep="),
        ("1;2", "", "delimiter ';'"),
        ('"1,5",2', "", "decimal commas"),
        ("1'000,2", "", "thousands"),
        ("1,NA\n2,3", "--missing nan", "missing values"),
        ("1,2\n,\n2,3", "--missing nan", "missing values"),
        ("True,False", "", "True and False"),
        ("1,2".encode("utf-16"), "", "encoding"),
        ("1,2".encode("utf-8-sig"), "", "byte order mark"),
        ("größe,y\n1,2".encode("latin-1"), "--labels", "encoding"),
    ],
)
def test_overwrite_is_refused(working_directory, content, options, expected):
    content = content if isinstance(content, bytes) else content.encode()
    Path("a.csv").write_bytes(content)
    assert expected in run_cli(f"convert a.csv a.csv {options}", status=1).stderr
    assert Path("a.csv").read_bytes() == content


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5,nan\n3.0,4.0\n", "--missing nan"),
        ('größe,"a\nb"\n1,2\n', "--labels"),
        ("name,x,y\nu,1,2\n", "--labels"),
        (",x,y\n0,1,2\n", "--labels"),
    ],
)
def test_overwrite_reproduces_the_file(working_directory, text, options):
    Path("a.csv").write_text(text)
    run_cli(f"convert a.csv a.csv {options}")
    assert Path("a.csv").read_text() == text


def test_labels_absent_from_the_output_are_listed():
    labels = Labels(("x",), ("u",), "name")
    assert list_lost_labels(labels, labels) == ()
    assert list_lost_labels(labels, Labels(("u",), ("x",))) == ("its labels 'name'",)

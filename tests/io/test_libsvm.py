import gzip

import numpy as np
import pytest
from scipy import sparse
from support.files import write

from polytask.io import read

ROWS = "0,2 1:0.5 3:2\n 2:1\n2 1:3\n"
X = [[0.5, 0, 2], [0, 1, 0], [3, 0, 0]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.svm", ROWS),
        ("a.txt", "# A comment\n" + ROWS.replace("\n", "\r\n").replace("0,2", "0, 2")),
        ("a.txt", ROWS.replace("\n", " # a note\n")),
        ("a.txt", "0,2 qid:1 1:0.5 3:2\n 2:1\n2 qid:2 1:3\n"),
        ("a.svm.gz", gzip.compress(ROWS.encode(), mtime=0)),
    ],
)
def test_multi_label_rows(tmp_path, name, content):
    data = read(write(tmp_path / name, content))
    assert sparse.issparse(data.X)
    np.testing.assert_array_equal(data.X.toarray(), X)
    assert data.y.to_dict("list") == {"0": [1, 0, 0], "2": [1, 0, 1]}


def test_a_counts_line_gives_the_sizes(tmp_path):
    data = read(write(tmp_path / "a.txt", "3 4 3\n0,2 0:1\n\n2 1:3\n"))
    np.testing.assert_array_equal(data.X.toarray(), [[1, 0, 0, 0], [0] * 4, [0, 3, 0, 0]])
    np.testing.assert_array_equal(data.y, [[1, 0, 1], [0, 0, 0], [0, 0, 1]])
    np.testing.assert_array_equal(read(write(tmp_path / "b.svm", "3 3 3\n" + ROWS)).X.toarray(), X)


def test_one_label_a_row_is_one_target(tmp_path):
    assert read(write(tmp_path / "a.svm", "-1 1:1\n+1 2:1\n")).y.tolist() == [-1, 1]


def test_stacked_files_may_differ_in_width_and_labels(tmp_path):
    paths = [write(tmp_path / "a.svm", ROWS), write(tmp_path / "b.svm", "1,2 4:7\n")]
    data = read(paths, stack=True)
    np.testing.assert_array_equal(data.X.toarray(), [[*row, 0] for row in X] + [[0, 0, 0, 7]])
    assert data.y.to_dict("list") == {"0": [1, 0, 0, 0], "2": [1, 0, 1, 1], "1": [0, 0, 0, 1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS + "1 2:x\n" + ROWS, "Line 4 is not like"),
        ("0,\n2 1:3\n", "Line 1 is not like"),
        ("5 3 3\n" + ROWS, "promises 5 rows"),
        ("1 2:inf\n", "line 1: a value is infinite"),
        ("\n", "no rows"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(write(tmp_path / "a.svm", text))


def test_a_row_with_no_label_among_single_labels_is_unlabelled(tmp_path):
    data = read(write(tmp_path / "a.svm", "-1 1:1\n 1:2\n+1 2:1\n"))
    np.testing.assert_array_equal(data.y, [-1, np.nan, 1])

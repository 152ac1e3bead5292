import numpy as np
import pytest
from scipy import sparse
from support.files import write

from polytask.io import read


@pytest.fixture
def files(tmp_path):
    return lambda **texts: [write(tmp_path / f"{name}.csv", text) for name, text in texts.items()]


def test_views_are_joined_by_id(files):
    paths = files(gene="ID,g\n1,.1\n2,.2\n3,.3\n", fat="f;id;y\n30;003;c\n10;1.0;a\n20;2;b\n")
    data = read(paths, target="y", id="id")
    assert data.X.to_dict("list") == {"g": [0.1, 0.2, 0.3], "f": [10, 20, 30]}
    assert data.y.tolist() == ["a", "b", "c"]
    assert data.views == {"gene": ["g"], "fat": ["f"]}
    assert data.ids["ID"].tolist() == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("id,y\na,1\n", r"b.csv lacks the ids 'b'"),
        ("id,y\na,1\nb,1\nc,1\n", r"a.csv lacks the ids 'c'"),
        ("id,y\na,1\nb,1\nb,0\n", r"b.csv repeats the ids 'b'"),
        ("key,y\na,1\nb,1\n", r"b.csv lacks the id column"),
    ],
)
def test_missing_and_repeated_ids_are_named(files, other, message):
    with pytest.raises(ValueError, match=message):
        read(files(a="id,x\na,1\nb,2\n", b=other), target="y", id="id")


def test_views_by_position_must_agree(files):
    with pytest.raises(ValueError, match=r"a.csv has 2, .*b.csv has 1"):
        read(files(a="x\n1\n2\n", b="y\n1\n"), target="y")
    with pytest.raises(ValueError, match=r"'y' is '1' in .*line 2, but '0'"):
        read(files(a="x,y\n1,1\n2,0\n", b="z,y\n1,0\n2,1\n"), target="y")


def test_an_empty_line_in_a_file_of_labels_is_an_unlabelled_row(files):
    features = "x,z\n1,1\n2,2\n3,3\n"
    assert read(files(a=features, b="y\nu\n\nv\n\n"), target="y").y.isna().tolist() == [0, 1, 0]
    assert read(files(a=features, b="y\nu\n\nv\nu\n"), target="y").y.tolist() == ["u", "v", "u"]


def test_a_value_that_equals_a_name_is_not_the_header(files):
    paths = files(a="arm,x,z\ndiet,1,2\ndrug,3,4\n", b="diet\nfish\nsun\n")
    assert read(paths, target="diet").feature_names == ("arm", "x", "z")


def test_a_name_in_two_files_needs_stack_or_prefix(files):
    paths = files(a="x,y\n1.5,1\n2,0\n", b="Y;X\n1;3,5\n0;4\n".replace("X", "x"))
    with pytest.raises(ValueError, match=r"'x'.*--stack.*--prefix"):
        read(paths, target="y")
    assert read(paths, target="y", prefix=True).views == {"a": ["a__x"], "b": ["b__x"]}
    data = read(paths, target="y", stack=True)
    assert (data.X["x"].tolist(), data.y.tolist(), data.views) == (
        [1.5, 2, 3.5, 4],
        [1, 0] * 2,
        None,
    )


def test_stacked_files_report_their_own_lines(files):
    with pytest.raises(ValueError, match=r"b.csv, line 3"):
        read(files(a="x,y\n1,1\n2,0\n", b="X,y\n1,1\noops,0\n"), target="y", stack=True)
    with pytest.raises(ValueError, match=r"a.csv lacks 'z'"):
        read(files(a="x,y\n1,1\n", b="x,y,z\n1,1,1\n"), target="y", stack=True)


def test_a_sparse_view_keeps_all_sparse(tmp_path, files):
    words = write(tmp_path / "words.svm", "0,1 1:2\n1 2:3\n")
    data = read([*files(meta="size\n5\n6\n"), words])
    assert sparse.issparse(data.X)
    np.testing.assert_array_equal(data.X.toarray(), [[5, 2, 0], [6, 0, 3]])
    assert data.views == {"meta": [0], "words": [1, 2]}
    assert data.feature_names == ("size", "x1", "x2")

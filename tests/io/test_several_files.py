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
        ("id,y\nc,1\nd,1\n", r"a.csv shares none of its ids"),
        ("id,y\na,1\nb,1\nb,0\n", r"b.csv repeats the ids 'b'"),
        ("key,y\na,1\nb,1\n", r"b.csv lacks the id column"),
    ],
)
def test_ids_that_cannot_join_are_named(files, other, message):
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
    with pytest.raises(ValueError, match=r"'x'.*`stack.*`prefix"):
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
    assert data.X.indices.dtype == data.X.indptr.dtype == np.int32
    assert data.views == {"meta": [0], "words": [1, 2]}
    assert data.feature_names == ("size", "x1", "x2")


def test_a_view_may_lack_samples(files):
    paths = files(a="id,x,y\np,1,u\nq,2,\nr,3,v\n", b="id,z,c,y\ns,40,k,u\nq,20,l,v\n")
    data = read(paths, target="y", id="id")
    assert data.ids["id"].tolist() == ["p", "q", "r", "s"]
    np.testing.assert_array_equal(data.X["x"], [1, 2, 3, np.nan])
    np.testing.assert_array_equal(data.X["z"], [np.nan, 20, np.nan, 40])
    assert data.X["c"].fillna("-").tolist() == ["-", "l", "-", "k"]
    assert data.y.tolist() == ["u", "v", "v", "u"]
    assert "a.csv lacks 1 of the 4 samples ('s')" in data.notices[0]
    assert "b.csv lacks 2 of the 4 samples" in data.notices[1]


def test_a_sparse_view_may_lack_samples(tmp_path, files):
    header = "@relation r\n@attribute id real\n@attribute u real\n@attribute v real\n@data\n"
    words = write(tmp_path / "words.arff", header + "{0 3,2 5}\n{0 1,1 7}\n")
    data = read([*files(a="id,x\n1,.1\n2,.2\n3,.3\n"), words], id="id")
    expected = [[0.1, 7, 0], [0.2, np.nan, np.nan], [0.3, 0, 5]]
    np.testing.assert_array_equal(data.X.toarray(), expected)


def test_two_spellings_of_an_id_in_one_file_stay_apart(files):
    data = read(files(a="id,x\n1.1,1\n1.10,2\n", b="id,y\n1.10,20\n1.1,10\n"), id="id")
    assert data.X.to_dict("list") == {"x": [1, 2], "y": [10, 20]}
    paths = files(a="t,x\n007,1\n8,2\n", b="t,x\n7.0,3\n")
    assert read(paths, task="t", stack=True).X["t"].tolist() == [7, 8, 7]
    paths = files(a="t,x\n1.1,1\n", b="t,x\n1.10,3\n")
    assert read(paths, task="t", stack=True).X["t"].tolist() == ["1.1", "1.10"]


def test_pairing_by_position_is_told_and_refused_where_dropped_ids_contradict_it(files):
    first = "sample,y\n101,.1\n102,.2\n105,.3\n"
    paths = files(a=first, b="Sample,x\n101,1\n102,5\n105,2\n")
    assert "paired by position" in read(paths, target="y", drop="sample").notices[0]
    paths = files(a=first, b="Sample,x\n105,2\n101,1\n102,5\n")
    with pytest.raises(ValueError, match=r"'sample' in different orders.*`id`"):
        read(paths, target="y", drop="sample")


def test_row_names_join_files_but_row_numbers_do_not(files):
    data = read(files(a=",x\np,1\nq,2\n", b=",y\nq,20\np,10\n"), target="y")
    assert (data.y.tolist(), data.ids.iloc[:, 0].tolist()) == ([10, 20], ["p", "q"])
    assert read(files(a=",x\np,1\nq,2\n", b="n,y\nq,9\np,8\n"), id="n").X["y"].tolist() == [8, 9]
    paths = files(a=",x\n0,1\n1,2\n", b=",y\n1,10\n2,20\n")
    with pytest.raises(ValueError, match=r"'unnamed column 1' is '0'.*`id`.*`drop`"):
        read(paths, target="y")
    assert read(paths, target="y", drop="unnamed*").y.tolist() == [10, 20]


@pytest.mark.parametrize("corner", ["gene,", ",", ""])
def test_samples_in_columns(files, corner):
    paths = files(expr=f"{corner}S1,S2,S3\ng,1,2,3\nh,.4,NA,.6\n", pheno="id,y\nS3,c\nS1,a\nS2,b\n")
    with pytest.raises(ValueError, match="`transpose`"):
        read(paths, target="y", id="id")
    data = read(paths, target="y", id="id", transpose=paths[:1])
    np.testing.assert_array_equal(data.X, [[1, 0.4], [2, np.nan], [3, 0.6]])
    assert (data.feature_names, data.y.tolist()) == (("g", "h"), ["a", "b", "c"])


def test_a_transposed_file_may_hold_text_and_roles(files):
    (path,) = files(a="name;7;8;9\nsite;1.1;1.10;1.1\nx;0,5;1,5;2,25\ny;ill;well;ill\n")
    data = read(path, target="y", task="site", transpose=path)
    assert data.X.to_dict("list") == {"x": [0.5, 1.5, 2.25], "site": ["1.1", "1.10", "1.1"]}
    assert data.y.tolist() == ["ill", "well", "ill"]
    with pytest.raises(ValueError, match="not among the files"):
        read(path, transpose="b.csv")


def test_files_without_headers_are_numbered_side_by_side(files):
    data = read(files(a="1.5,2\n2.5,3\n", b="u\nv\n"), header=False, target="3")
    assert (data.feature_names, data.y.tolist()) == (("1", "2"), ["u", "v"])


def test_samples_with_no_features_or_no_task_are_left_out(files):
    paths = files(a="id,x\np,1\nq,2\nr,3\n", b="id,t,y\nq,u,20\ns,u,40\nt,v,50\np,v,10\n")
    data = read(paths, target="y", task="t", id="id")
    assert (data.X.to_dict("list"), data.y.tolist()) == ({"x": [1, 2], "t": ["v", "u"]}, [10, 20])
    assert data.notices == (
        "No file gives features for 2 samples ('s', 't'), which are left out.",
        "No file gives 't' for 1 sample ('r'), which is left out.",
    )
    assert read(paths, target="y", drop="t", id="id").y.isna().tolist() == [False, False, True]


@pytest.mark.parametrize(("one", "other"), [("S1", "s1"), ("01", "1")])
def test_an_id_spelt_in_two_ways_does_not_become_two_samples(files, one, other):
    a, b = files(a=f"id,x\n{one},1\nc,2\n", b=f"id,z\nc,3\n{other},4\n")
    with pytest.raises(ValueError, match=f"line 3 has the id '{other}', where .* has '{one}'"):
        read([a, b], id="id")
    write(a, f"id,x\n{one},1\nc,2\n{other},3\n")
    np.testing.assert_array_equal(read([a, b], id="id").X["z"], [np.nan, 3, 4])


def test_codes_keep_their_spelling_in_a_stacked_file_that_has_only_numbers(files):
    paths = files(a="c,y\n01,1\n1.10,2\n", b="c,y\nu,1\nu,2\nu,2\nv,2\n01,3\n")
    assert read(paths, target="y", stack=True).X["c"].tolist() == ["01", "1.10", *"uuuv", "01"]


def test_words_about_the_features_of_a_transposed_file_are_no_sample(files):
    (path,) = files(a="gene,symbol,S1,S2\ng,TP53,1,2\nh,,3,inf\n")
    with pytest.raises(ValueError, match="column 4: 'h' is infinite"):
        read(path, transpose=path)
    data = read(path, transpose=path, drop="h")
    assert (data.X["g"].tolist(), data.ids.iloc[:, 0].tolist()) == ([1, 2], ["S1", "S2"])
    assert "skipped: 'symbol'" in data.notices[0]

import numpy as np
import pytest
from support.files import write

from polytask import InputError
from polytask.io import read, read_like


@pytest.fixture
def files(tmp_path):
    return lambda **texts: [write(tmp_path / f"{name}.csv", text) for name, text in texts.items()]


def test_columns_are_found_by_name_and_keep_their_kind(files):
    training = files(a="t,code,x,y\n7,01,0.5,u\n8,2b,1.5,v\n")
    layout = read(training, target="y", task="t", categorical="code").layout
    new = files(b="X;note;CODE;t;z\n2,5;1.5;01;007;v\n")
    data = read_like(new, layout)
    assert data.X.to_dict("list") == {"code": ["01"], "x": [2.5], "t": [7]}
    assert (data.y, data.keys["t"].tolist()) == (None, ["007"])
    assert read_like(new, layout, target="z").y.tolist() == ["v"]
    with pytest.raises(InputError, match="target 'y' is missing"):
        read_like(new, layout, with_targets=True)


@pytest.mark.parametrize(("ids", "text"), [(("1.1", "1.10"), None), (("7", "007"), "t")])
def test_ids_that_were_kept_apart_stay_as_typed(files, ids, text):
    layout = read(files(a="t,x\n{},1\n{},2\n".format(*ids)), task="t", categorical=text).layout
    for typed in ids:
        assert read_like(files(b=f"t,x\n{typed},1\n"), layout).X["t"].tolist() == [typed]


def test_na_means_what_it_meant_in_training(files):
    paths = files(a="r,s,x\nNA,NA,1\nEU,EU,2\nEU,EU,3\n")
    data = read_like(files(b="r,s,x\nNA,NA,1\n"), read(paths, categorical="r").layout)
    assert (data.X["r"][0], data.X["s"].isna()[0]) == ("NA", True)


@pytest.mark.parametrize("prefix", [False, True])
def test_a_whole_view_may_be_absent_but_not_a_part_of_one(files, prefix):
    a, b, c = files(a="u,v\n1,2\n3,4\n", b="w,k\n5,p\n6,q\n", c="z\n7\n8\n")
    layout = read([a, b, c], prefix=prefix).layout
    data = read_like([c, a], layout)
    assert data.X.isna().all().tolist() == [False, False, True, True, False]
    np.testing.assert_array_equal(data.X.dropna(axis=1), [[1, 2, 7], [3, 4, 8]])
    assert "No file holds the view 'b', so 2 features are empty" in data.notices[0]
    with pytest.raises(InputError, match="k' is missing"):
        read_like([a, write(b, "w\n5\n6\n")], layout)


def test_files_of_other_names_cannot_show_which_view_is_absent(files):
    layout = read(files(a="x\n1\n2\n", b="x\n3\n4\n"), prefix=True).layout
    with pytest.raises(InputError, match="name the files as in training"):
        read_like(files(new="x\n1\n2\n"), layout)


def test_a_file_without_a_header_may_lack_the_target(files):
    layout = read(files(a="u,1,2,9\nv,3,4,9\n"), header=False, target="1", drop="4").layout
    for text in ("u,5,6,9\n", "5,6,9\n"):
        assert read_like(files(b=text), layout).X.to_dict("list") == {"2": [5], "3": [6]}
    with pytest.raises(InputError, match="has 5 columns and no header"):
        read_like(files(b="0,u,5,6,9\n"), layout)


def test_ids_keep_their_spelling_when_an_absent_target_moves_their_column(files):
    layout = read(files(a="5,1.1,2\n6,1.10,4\n"), header=False, target="1", task="2").layout
    data = read_like(files(b="1.10,3\n"), layout)
    assert data.X.to_dict("list") == {"3": [3], "2": ["1.10"]}
    assert "taken to be the targets" in data.notices[0]


def test_arguments_of_the_wrong_kind(files):
    paths = files(a="x,y\n1,2\n")
    with pytest.raises(InputError, match="Give several paths as a list"):
        read({"a": paths[0]})
    with pytest.raises(TypeError, match="not a FileDataset"):
        read_like(paths, read(paths))


def test_new_files_may_be_transposed_and_lack_samples(files):
    layout = read(files(a="id,g\np,1\nq,2\n", b="id,h\np,3\nq,4\n"), id="id").layout
    a, b = files(a="gene,r,s\ng,5,6\n", b="id,h\ns,7\n")
    data = read_like([a, b], layout, transpose=[a])
    np.testing.assert_array_equal(data.X, [[5, np.nan], [6, 7]])
    assert data.keys["id"].tolist() == ["r", "s"]


def test_a_last_row_in_a_known_column_of_categories_is_data(files):
    layout = read(files(a="x,health\n1,Good\n2,Average\n3,Good\n")).layout
    data = read_like(files(b="x,health\n1,Good\n2,Poor\n3,Good\n2,Average\n"), layout)
    assert (len(data.X), data.notices) == (4, ())


def test_the_tumours_test_set_has_no_protein_file(data_folder):
    folder = data_folder / "multi-view" / "breast-tcga"
    layout = read(sorted(folder.glob("train/*.csv")), target="subtype").layout
    data = read_like(sorted(folder.glob("test/*.csv")), layout, with_targets=True)
    assert len(data.y) == 70
    assert tuple(data.X.columns[data.X.isna().any()]) == layout.views["protein"]


def test_a_file_that_should_be_transposed_is_named(files):
    layout = read(files(a="id,g\np,1\nq,2\n", b="id,h\np,3\nq,4\n"), id="id").layout
    a, b = files(a="gene,r,s\ng,5,6\n", b="id,h\ns,7\n")
    for paths in ([a], [b, a]):
        with pytest.raises(InputError, match=r"a.csv.*`transpose`"):
            read_like(paths, layout)


def test_the_task_column_may_be_absent_but_not_from_some_stacked_files(files):
    a, b = files(a="t,x\nu,1\nv,2\n", b="x\n3\n")
    layout = read(a, task="t").layout
    assert read_like(b, layout).task_column is None
    with pytest.raises(InputError, match="lacks 't'"):
        read_like([a, b], layout, stack=True)

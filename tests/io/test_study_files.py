"""Missing codes, rows of labels, omics tables and tables of schools, as studies export them."""

from dataclasses import replace

import numpy as np
import pytest
from support.files import write, write_workbook

from polytask import InputError
from polytask.io import read, read_like

AGES = [61, 47, 55, 70, 38, 52, 66]


@pytest.fixture
def files(tmp_path):
    return lambda **texts: [write(tmp_path / f"{name}.csv", text) for name, text in texts.items()]


def ages(*more):
    return [["id", "age", "y"], *([999 - i, age, i / 8] for i, age in enumerate([*AGES, *more]))]


@pytest.mark.parametrize("code", [999, 9999, -99, -9, 999.9])
@pytest.mark.parametrize("target", ["y", "age"])
def test_nines_far_outside_their_column_are_refused(files, code, target):
    with pytest.raises(InputError, match=f'line 9: .*`missing="age={code}"`'):
        read(files(a=ages(code)), target=target, id="id")


def test_a_neighbouring_code_does_not_hide_the_nines(files):
    with pytest.raises(InputError, match='`missing="age=888,age=998,age=999"`'):
        read(files(a=ages(998, 999, 888)), target="y", id="id")


@pytest.mark.parametrize("more", [(99,), (999, 700), (-9, -5), (5000,)])
def test_other_extremes_are_values(files, more):
    assert read(files(a=ages(*more)), target="y", id="id").X["age"].tolist() == [*AGES, *more]


def test_a_table_of_skewed_counts_is_not_refused(files):
    counts = np.random.default_rng(0).negative_binomial(0.2, 0.02, (12, 5000))
    ranked = np.sort(counts, axis=0)
    assert ((ranked[-1] == 99) & (ranked[-2] < 49)).any()
    assert read(files(a=[[f"g{j}" for j in range(5000)], *counts.tolist()])).X.shape == (12, 5000)


@pytest.mark.parametrize("missing", [[999, "n.d."], "AGE=999.0,age=n.d.", ["a*=999", "n.d."]])
def test_declared_codes_are_missing_in_new_files_too(files, missing):
    data = read(files(a=ages(999, "n.d.", ".")), target="y", id="id", missing=missing)
    np.testing.assert_array_equal(data.X["age"], [*AGES, *[np.nan] * 3])
    assert data.ids["id"][0] == "999"
    assert read_like(files(b="age\n999\n50\n"), data.layout).X["age"].isna().tolist() == [1, 0]


@pytest.mark.parametrize("missing", [[], "age="])
def test_nines_may_be_declared_values(files, missing):
    paths = files(a=ages(999))
    data = read(paths, target="y", id="id", missing=missing)
    assert data.X["age"].max() == read_like(paths, data.layout).X["age"].max() == 999


def test_a_code_for_no_column_is_refused(files):
    with pytest.raises(InputError, match="`missing`: no column matches 'aeg'"):
        read(files(a=ages()), missing="aeg=999")


def test_an_old_layout_reads_nines_and_dots_as_it_did(files):
    layout = read(files(a="age,c\n1,u\n2,u\n")).layout
    paths = files(b=[["age", "c"], *([age, "."] for age in [*AGES, 999])])
    with pytest.raises(InputError, match="`missing="):
        read_like(paths, layout)
    assert read_like(paths, layout, missing=[999]).X.iloc[-1].isna().all()
    old = replace(layout, choices={"decimal": None, "header": None})
    assert read_like(paths, old).X.iloc[-1].tolist() == [999, "."]


def test_rows_of_labels_are_skipped_only_in_files_that_have_them(files, tmp_path):
    header, *rows = ages()
    labelled = [header, ["Who", "Age at\nentry", "Score"], ["", "years", "points"], *rows]
    survey, plain, more = files(a=labelled, b=ages(), c=[["id", "z"], *(r[:2] for r in rows)])
    with pytest.raises(InputError, match="`skip_rows`"):
        read(survey, target="y", id="id")
    for path in (survey, write_workbook(tmp_path / "a.xlsx", S=labelled)):
        data = read([path, more], target="y", id="id", skip_rows=2)
        assert data.X.to_dict("list") == {"age": AGES, "z": AGES}
    layout = read(survey, target="y", id="id", skip_rows=2).layout
    assert [read_like(path, layout).X["age"].tolist() for path in (survey, plain)] == [AGES] * 2


@pytest.mark.parametrize("ids", [("#1", "#2", "#3"), ("#1", "p", "#3"), ("p", "q", "r")])
@pytest.mark.parametrize("name", ["#id", "id"])
def test_a_header_or_an_id_may_start_like_a_comment(files, name, ids):
    data = read(files(a=[[name, "x"], *zip(ids, [0.5, 2, 7], strict=True)]), id=name)
    assert (data.X["x"].tolist(), tuple(data.ids[name])) == ([0.5, 2, 7], ids)


def test_a_series_matrix(files):
    text = '!Sample_title\t"a"\t"b"\n' * 70 + '!begin\n"ID_REF"\t"GSM1"\t"GSM2"\n'
    (path,) = files(a=text + '"1_at"\t1.5\t2\n"2_at"\t3\tnull\n!end\n')
    np.testing.assert_array_equal(read(path, transpose=path).X, [[1.5, 3], [2, np.nan]])


def test_repeated_features_are_numbered_but_not_repeated_samples(files):
    (path,) = files(a="gene,S1,S2\ng,1,2\ng_2,3,4\ng,5,6\n")
    data = read(path, transpose=path)
    assert data.X.to_dict("list") == {"g": [1, 2], "g_2": [3, 4], "g_3": [5, 6]}
    assert read_like(path, data.layout, transpose=path).X.equals(data.X)
    with pytest.raises(InputError, match="More than one sample is named 'S1'"):
        read(write(path, "gene,S1,S1\ng,1,2\n"), transpose=path)
    layout = read(files(a="x,y\n1,2\n")).layout
    with pytest.raises(InputError, match="More than one column is named 'x'"):
        read_like(files(b="x,x,y\n1,2,3\n"), layout)


def test_a_number_that_describes_a_gene_is_no_sample(files):
    rows = "gene,{},S1,S2,S3\ng,7157,1,2,3\nh,4609,4,5,7\n"
    paths = files(a=rows.format("Entrez_Gene_Id"), b="id,y\nS1,u\nS2,v\nS3,u\n")
    roles = {"transpose": paths[0], "id": "id", "target": "y"}
    assert read(paths, **roles).X["g"].tolist() == [1, 2, 3]
    write(paths[0], rows.format("baseMean"))
    with pytest.raises(InputError, match=r"'baseMean' is named unlike the samples.*`drop`"):
        read(paths, **roles)
    layout = read(paths, drop="baseMean", **roles).layout
    assert read_like(paths[0], layout, transpose=paths[0]).X["g"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(("mangled", "typed"), [("T.01", "T-01"), ("X12a", "12a")])
def test_ids_that_r_has_respelt_are_refused(files, mangled, typed):
    paths = files(a=f"gene,{mangled},N2\ng,1,2\n", b=f"id,y\n{typed},u\nN2,v\n")
    with pytest.raises(InputError, match=f"'{typed}', where .* has '{mangled}'"):
        read(paths, transpose=paths[0], id="id", target="y")


def test_a_long_table_is_told_to_be_made_wide(files):
    with pytest.raises(InputError, match="make it wide"):
        read(files(a="id,gene,value\np,g,1\np,h,2\n", b="id,y\np,1\n"), id="id", target="y")


@pytest.mark.parametrize("ids", [{"drop": "pupil"}, {"id": "pupil"}])
@pytest.mark.parametrize("role", ["task", "group"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_table_of_schools_joins_their_pupils(files, role, ids, step):
    pupils, schools, new = files(
        a="pupil,school,x,y\np,2,1,5\nq,1,7,6\nr,2,3,7\ns,9,4,8\n",
        b="School,budget\n01,10\n02,20\n03,30\n",
        c="pupil,school,x\nt,3,1\nu,1,2\n",
    )
    data = read([pupils, schools][::step], target="y", **{role: "school"}, **ids)
    np.testing.assert_array_equal(data.X["budget"], [20, 10, 20, np.nan])
    assert (data.X["x"].tolist(), data.y.tolist()) == ([1, 7, 3, 4], [5, 6, 7, 8])
    assert read_like([new, schools][::step], data.layout).X["budget"].tolist() == [30, 10]


def test_samples_patients_and_sites(files):
    paths = files(
        sites="site,beds\nA,10\nB,20\n",
        patients="patient,site,y\np,B,1\nq,A,0\nr,B,0\n",
        samples="patient,x\nq,1\np,5\nq,3\nr,2\n",
    )
    data = read(paths, target="y", task="site", group="patient")
    assert data.X.to_dict("list") == {"beds": [10, 20] * 2, "x": [1, 5, 3, 2], "site": [*"ABAB"]}
    assert (data.y.tolist(), data.groups.tolist()) == ([0, 1, 0, 0], [*"qpqr"])


def test_further_groupings_and_a_task_within_a_site(files):
    paths = files(a="site,patient,rater,x,y\nA,07,u,1,2\nB,07,v,3,1\n")
    data = read(paths, target="y", task="site/patient,rater")
    assert data.X.columns.tolist() == ["x", "site", "rater", "site/patient"]
    assert (data.feature_names, data.layout.groupings) == (("x",), ("site", "rater"))
    assert data.X[data.task_column].tolist() == ["A/7", "B/7"]
    assert read_like(paths, data.layout).X.equals(data.X)
    new = read_like(files(b="x,site\n1,A\n"), data.layout)
    assert (new.X.columns.tolist(), new.layout.task) == (["x", "site"], None)


def test_sites_that_differ_in_leading_zeros_are_refused(files):
    paths = files(a="site,x\n007,1\n7,2\n")
    with pytest.raises(InputError, match=r"'7', and elsewhere '007'.*`categorical`"):
        read(paths, task="site")
    assert read(paths, task="site", categorical="site").X["site"].tolist() == ["007", "7"]


def test_groupings_need_no_feature(files):
    paths = files(a="plate,sample,y\na,A,27\na,B,23\nb,A,25\n")
    data = read(paths, target="y", task="plate,sample")
    assert data.X.to_dict("list") == {"sample": [*"ABA"], "plate": [*"aab"]}
    assert read_like(paths, data.layout).X.equals(data.X)

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from support.files import cell

import polytask
from polytask.cli._options import MODEL_NAMES
from polytask.io import read, read_like

RIDGE = "--model ridge --set alpha=0.01 --jobs 1 --out m"
FIT = f"fit a.csv --target y --task site --id name {RIDGE}"


def test_fit_predict_evaluate(run, table):
    fitted = run("fit a.csv --target y --task site --id name --out m")
    shares = re.findall(r"(\w+) +(\d+)% of the blend, held-out R² ", fitted.out)
    assert {name: int(share) / 100 for name, share in shares} == pytest.approx(
        polytask.load("m").weights_, abs=0.005
    )
    assert "0/1 column for each: 'sex' (2)" in fitted.err
    assert "60 rows, 4 features, 3 tasks" in fitted.out
    assert "Cross-validated  mse" in fitted.out
    predicted = run("predict m a.csv --scores")
    assert predicted.out.startswith("name,site,y,score\n000,007,")
    np.testing.assert_allclose(predicted.table.y, table.y, atol=0.4)
    overall = json.loads(run("evaluate m a.csv --json").out)["overall"]
    assert overall["mse"] == pytest.approx(((predicted.table.y - table.y) ** 2).mean())
    assert "Zürich" in run("evaluate m a.csv").out
    run("predict m a.csv --scores --out p.csv")
    assert Path("p.csv").read_text(encoding="utf-8") == predicted.out
    data = read("a.csv", target="y", task="site", id="name")
    np.testing.assert_array_equal(polytask.load("m").predict(data.X), predicted.table.y)


def test_scores_by_row_are_saved_only_on_request(run, table):
    outputs = []
    for flag in ("", "--keep-data"):
        run(f"fit a.csv --target y --task site --id name {flag} --out m")
        assert hasattr(polytask.load("m"), "oof_scores_") == bool(flag)
        outputs.append(run("predict m a.csv --interval 0.9").table)
    assert outputs[0].y.equals(outputs[1].y)
    widths = [(own.upper - own.lower).mean() for own in outputs]
    assert widths[0] == pytest.approx(widths[1], rel=0.05)


def test_columns_are_matched_by_name(run, table):
    run(FIT)
    expected = run("predict m a.csv").table.y
    other = table.drop(columns=["y", "name"]).assign(note="2024-01-01").iloc[:, ::-1]
    other = other.assign(sex=other.sex.str.upper()).rename(columns=str.upper)
    other.to_csv("b.csv", index=False, sep=";", decimal=",")
    assert run("predict m b.csv").table.y.equals(expected)
    assert "target 'y' is missing" in run("evaluate m b.csv", 2).err
    table.drop(columns="v").to_csv("b.csv", index=False)
    assert "feature 'v' is missing" in run("predict m b.csv", 2).err


def test_task_ids_are_the_same_at_predict(run, table):
    run(FIT)
    expected = run("predict m a.csv").table.y
    numeric = table[table.site != "Zürich"]
    numeric.assign(site=numeric.site.astype(float)).to_excel("b.xlsx", index=False)
    np.testing.assert_array_equal(run("predict m b.xlsx").table.y, expected[numeric.index])
    data = read("b.xlsx", target="y", task="site", id="name")
    np.testing.assert_array_equal(polytask.load("m").predict(data.X), expected[numeric.index])
    table.assign(site="Bern").to_csv("b.csv", index=False)
    assert re.search("unseen.*'Bern'", run("predict m b.csv", 2).err)


def test_empty_cells_get_the_training_mean(run, table):
    table.loc[:2, "u"] = table.loc[5, "y"] = np.nan
    table.to_csv("a.csv", index=False)
    notices = run(FIT).err
    assert "empty cells: 'u' (3)" in notices
    assert "unlabelled: 1 of 60" in notices
    table[:1].to_csv("empty.csv", index=False)
    table[:1].assign(u=table.u.mean()).to_csv("mean.csv", index=False)
    empty = run("predict m empty.csv")
    assert "'u' (1)" in empty.err
    assert empty.table.y[0] == pytest.approx(run("predict m mean.csv").table.y[0])
    table[:1].assign(sex="x").to_csv("new.csv", index=False)
    assert "the new category 'x'" in run("predict m new.csv").err


def test_classes_keep_their_spelling(run, table):
    table.assign(y=np.where(table.u > 0, "ill", "well")).to_csv("a.csv", index=False)
    assert "positive class 'well'" in run(FIT).out
    assert "positive class 'ill'" in run(FIT + " --positive ILL").out
    predicted = run("predict m a.csv --scores").table
    assert ((predicted.score > 0) == (predicted.y == "ill")).all()
    assert ((table.u > 0) == (predicted.y == "ill")).mean() > 0.9


def test_prefixes_hold_for_files_of_other_names(run, table):
    for name, columns in (("one", ["u", "y"]), ("two", ["v"]), ("x", ["u"]), ("z", ["v"])):
        table[columns].rename(columns={"v": "u"}).to_csv(f"{name}.csv", index=False)
    run(f"fit one.csv two.csv --prefix --target y {RIDGE}")
    expected = run("predict m one.csv two.csv").out
    assert run("predict m two.csv one.csv").out == run("predict m x.csv z.csv").out == expected


def test_libsvm_with_fewer_or_more_features_at_predict(run):
    rows = [f"{'0,1' if i % 2 else '2'} {1 + i % 2}:2 {3 + i % 3}:1" for i in range(20)]
    Path("a.svm").write_text("\n".join(rows))
    run(f"fit a.svm --tfidf {RIDGE}")
    for text in ("2 1:2\n1 2:1\n", "2 1:2 9:4\n1 2:1\n"):
        Path("b.svm").write_text(text)
        assert run("predict m b.svm").out == "0,1,2\n0,0,1\n1,1,0\n"
        model = polytask.load("m")
        X = read_like("b.svm", model[-1].layout_).X
        assert model.predict(X).tolist() == [[0, 0, 1], [1, 1, 0]]
        assert json.loads(run("evaluate m b.svm --json").out)["overall"]["f1_micro"] == 0.8


@pytest.mark.parametrize("sites", ["{a,b}", "numeric"])
def test_sparse_rows_with_tasks_and_categories(run, sites):
    header = f"@relation r\n@attribute x real\n@attribute c {{p,q}}\n@attribute t {sites}\n"
    second = "b" if "b" in sites[:5] else "4"
    rows = [
        f"{{0 {i},{'1 q,' * (i % 3 == 0)}{f'2 {second},' * (i % 2)}3 {i / 2}}}" for i in range(20)
    ]
    Path("a.arff").write_text(header + "@attribute y real\n@data\n" + "\n".join(rows))
    for extra in ("", "--drop c"):
        run(f"fit a.arff --target y --task t {extra} {RIDGE}")
        np.testing.assert_allclose(run("predict m a.arff").table.y, np.arange(20) / 2, atol=0.01)


def test_mat_variables_are_remembered_and_the_part_is_not(run, table):
    X, y = table[["u", "v"]].to_numpy(), 2 * table[["u"]].to_numpy()
    tasks = {"train_in": cell([X[:20], X[20:40]]), "train_out": cell([y[:20], y[20:40]])}
    savemat("a.mat", tasks | {"test_in": cell([X[40:50], X[50:]]), "note": np.ones((2, 2))})
    run(f"fit a.mat --features train_in --target train_out {RIDGE.replace('0.01', '1e-6')}")
    assert "--part" in run("predict m a.mat", 2).err
    predicted = run("predict m a.mat --part test").table
    assert predicted.task.tolist() == [1] * 10 + [2] * 10
    np.testing.assert_allclose(predicted.out, y[40:, 0], atol=1e-3)
    savemat("b.mat", {"in": cell([np.ones((3, 5))] * 2)})
    assert "more features" in run("predict m b.mat", 2).err


def test_formulas_stay_text(run, table):
    table = table.assign(name="=" + table.name, y=np.where(table.u > 0, "@a", "-1"))
    table.rename(columns={"y": "=1+1"}).to_csv("a.csv", index=False)
    run(FIT.replace("--target y", "--target =1+1 --categorical =1+1"))
    predicted = run("predict m a.csv").table
    assert list(predicted) == ["name", "site", "'=1+1"]
    assert (predicted.name[0], set(predicted["'=1+1"])) == ("'=000", {"'@a", "-1"})


def test_a_line_break_in_a_cell_starts_no_row(run, table):
    run(FIT)
    names = ["a\r=1", "b\n=2", 'c",=3']
    table[:3].assign(name=names).to_parquet("b.parquet")
    assert run("predict m b.parquet").table.name.tolist() == names


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_model_name(run, table, name, reference_strengths):
    table = table[["u", "v", "w"]].abs().assign(p=table.u.abs() > 0.6, q=table.v.abs() > 0.6)
    table.to_csv("a.csv", index=False)
    settings = "--set tol=0.01" * (name != "ensemble") + " --set order=p,q" * (name == "fused")
    run(f"fit a.csv --target p,q --view a=u,v --view b=w --model {name} {settings} --out m")
    assert list(run("predict m a.csv").table) == ["p", "q"]


# The ensemble has a blend of its own for them; see test_terms.py.
@pytest.mark.parametrize("name", [name for name in MODEL_NAMES if name != "ensemble"])
def test_rows_without_a_site_get_the_typical_one(run, table, name, reference_strengths):
    """The sites are low, high and in between, so the typical one is none of them."""
    rng = np.random.default_rng(0)
    y = rng.random(60) < table.site.map({"007": 0.15, "1.0": 0.5, "Zürich": 0.85})
    table[["u", "v", "w"]].abs().assign(site=table.site, y=y).to_csv("a.csv", index=False)
    settings = "--view a=u,v --view b=w --set tol=0.01"
    settings += " --set order=['007','1.0','Zürich']" * (name == "fused")
    run(f"fit a.csv --target y --task site {settings} --model {name} --out m")
    rows = table[["u", "v", "w"]].abs()[:1]
    rows.to_csv("new.csv", index=False)
    pd.concat([rows] * 3).assign(site=table.site.unique()).to_csv("sites.csv", index=False)
    typical, by_site = run("predict m new.csv --scores"), run("predict m sites.csv --scores").table
    assert "With no column 'site'" in typical.err
    assert list(typical.table) == ["y", "score"]
    assert typical.table.score[0] == pytest.approx(
        by_site.score.mean(), abs=0.1 * np.ptp(by_site.score)
    )


@pytest.mark.parametrize(
    ("values", "outcome"),
    [
        ([0.5, 1.5], "classification"),
        ([0.5, 1, 2], "regression"),
        (list(range(30)), "regression"),
        (["a", "b", "c"], "3 classes"),
        ([1, 2, 3], "--kind"),
    ],
)
def test_the_kind_follows_the_target(run, table, values, outcome):
    pd.DataFrame({"u": table.u, "y": np.resize(values, 60)}).to_csv("a.csv", index=False)
    result = run(f"fit a.csv --target y {RIDGE}", status=2 * (outcome == "--kind"))
    assert outcome in result.out + result.err


def test_missed_rare_labels_bring_advice(run, table):
    table[["u", "v"]].assign(y=table.u > 1).to_csv("a.csv", index=False)
    line = "fit a.csv --target y --model ridge --set loss=squared --set threshold=50 --out m"
    assert "--scoring f1_macro" in run(line).err
    assert "--scoring" not in run(line + " --scoring f1_macro").err
    assert run("predict m a.csv").table.y.any()


def test_an_ensemble_is_searched_only_for_its_thresholds(run, table):
    table[["u", "v"]].assign(y=table.u + table.w > 1)[:28].to_csv("a.csv", index=False)
    run("fit a.csv --target y --scoring auc --out m")
    assert isinstance(polytask.load("m"), polytask.EnsembleClassifier)
    assert "validated  f1_macro" in run("fit a.csv --target y --scoring f1_macro --out m").out
    assert polytask.load("m").best_estimator_.threshold
    assert run("predict m a.csv --probabilities").table.y.any()
    assert len(run("explain m").table) == 3


def test_codes_rows_of_units_and_dates_are_read_as_told_and_remembered(run, table):
    days = [f"{1 + i % 12:02}/{1 + i % 5:02}/2024" for i in range(60)]
    clean = table[["u", "y"]].assign(day=pd.to_datetime(days, dayfirst=True), age=20 + table.v)
    clean.assign(age=clean.age.mask(clean.index < 6)).to_csv("clean.csv", index=False)
    coded = clean.assign(day=days, age=clean.age.mask(clean.index < 6, 999))
    coded.to_csv("coded.csv", index=False)
    header, *rows = Path("coded.csv").read_text().splitlines()
    Path("units.csv").write_text("\n".join([header, "mm,kg,date,years", *rows]))
    run(f"fit clean.csv --target y {RIDGE}")
    expected = run("predict m clean.csv").out
    assert "--date-order" in run(f"fit coded.csv --target y --missing 999 {RIDGE}", 2).err
    line = f"fit coded.csv --target y --date-order dmy {RIDGE}"
    assert re.search("--missing .*999.*--missing", run(line, 2).err)
    run(f"{line} --missing none")
    assert run("predict m coded.csv").out != expected
    run(f"{line.replace('coded', 'units')} --missing age=999 --skip-rows 1")
    assert (
        run("predict m units.csv").out == run("predict m coded.csv --skip-rows 0").out == expected
    )

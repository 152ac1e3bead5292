import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import polytask
from polytask.io import read

FIT = "fit one.csv two.csv --id name --target kind --jobs 1 --out m"


@pytest.fixture
def views(run):
    """Two files of the same 60 samples, which both show the three classes."""
    rng = np.random.default_rng(0)
    kind = np.arange(60) % 3
    signal = 2 * np.eye(3)[kind]
    table = pd.DataFrame(
        np.hstack([signal, signal, np.zeros((60, 6))]) + rng.normal(size=(60, 12)) / 2,
        columns=[*"abc", *"uvw", *(f"noise{j}" for j in range(6))],
    )
    table["name"], table["kind"] = [f"s{i}" for i in range(60)], np.array(list("xyz"))[kind]
    table[["name", *"abc", "kind"]].to_csv("one.csv", index=False)
    table.drop(columns=[*"abc", "kind"])[::-1].to_csv("two.csv", index=False)
    return table


def test_the_default_is_the_ensemble(run, views):
    fitted = run(FIT)
    assert isinstance(polytask.load("m"), polytask.EnsembleClassifier)
    assert "12 features in 2 views, 3 tasks" in fitted.out
    assert "Views' shares" in fitted.out
    predicted = run("predict m two.csv one.csv --scores --probabilities").table
    by_class = [f"{what}_{kind}" for what in ("score", "probability") for kind in "xyz"]
    assert list(predicted) == ["name", "kind", *by_class]
    assert (predicted.kind == views.kind[::-1].to_numpy()).mean() > 0.95
    np.testing.assert_allclose(predicted[by_class[3:]].sum(axis=1), 1)

    model, data = polytask.load("m"), read(["two.csv", "one.csv"], id="name", target="kind")
    assert model.predict(data.X).tolist() == predicted.kind.tolist()
    assert model.linear_.selected_features_.shape == (12,)


def test_a_parameter_of_another_model_needs_that_model(run, views):
    assert "ensemble has no parameter 'beta'" in run(f"{FIT} --set beta=0", 2).err
    assert "task-view pairs outlying" in run(f"{FIT} --model agile --set beta=0 --set gamma=1").out


def test_views_may_lack_samples_or_their_file(run, views):
    pd.read_csv("two.csv")[5:].to_csv("two.csv", index=False)
    assert "two.csv lacks 5 of the 60 samples" in run(FIT).err
    scored = run("evaluate m one.csv --json")
    assert "No file holds the view 'two'" in scored.err
    assert json.loads(scored.out)["overall"]["accuracy"] > 0.95


def test_covariates_need_no_view(run, views):
    views.assign(batch=["p", "q"] * 30).to_csv("all.csv", index=False)
    line = "fit all.csv --id name --target kind --view one=a,b,c --view two=u,v,w,noise* --out m"
    assert "In no view: 'batch'" in run(line, 2).err
    run(f"{line} --covariates batch")
    assert [len(own) for own in polytask.load("m").views_.values()] == [3, 9]


def test_tumours_are_typed_without_the_protein_file(run, data_folder):
    def files(part):
        return " ".join(map(str, sorted((data_folder / "multi-view/breast-tcga" / part).iterdir())))

    run(f"fit {files('train')} --target subtype --jobs 1 --out m")
    assert json.loads(run(f"evaluate m {files('test')} --json").out)["overall"]["accuracy"] > 0.9


def test_agile_stands_beside_the_ensemble(run, views):
    printed = run("compare one.csv two.csv --id name --target kind --set alpha=1 --repeats 1").out
    assert {"ensemble", "agile"} <= {line.split()[0] for line in printed.splitlines() if line}


def test_select_finds_the_features_that_matter(run, views):
    views.assign(kind=views.a + views.w).drop(columns=[*"bcuv"]).to_csv("all.csv", index=False)
    options = "--id name --target kind --view one=a --view two=w,noise* --subsamples 10"
    said = run(f"select all.csv {options} --out s.csv").err
    assert "Selected 2 of 8 features: 'a', 'w'" in said
    assert Path("s.csv").read_text().splitlines()[:3] == [
        "feature,view,frequency,selected",
        "a,one,1,True",
        "w,two,1,True",
    ]

"""Further groupings, curves, interactions, exposure and weights, as flags and in Python."""

import numpy as np
import pandas as pd
import pytest

import polytask


@pytest.fixture
def study(run):
    """Patients 1 to 4 in each of five sites, seen by three raters."""
    rng, row = np.random.default_rng(0), np.arange(120)
    study = pd.DataFrame({"site": np.array([*"ABCDE"])[row // 24], "patient": row // 6 % 4 + 1})
    study["rater"], study["arm"] = rng.choice([10, 20, 30], 120), rng.choice(["drug", "none"], 120)
    study["week"], study["years"] = rng.uniform(0.5, 4, (2, 120)).round(2)
    level = rng.normal(size=20)[row // 6] + study.rater / 20 + np.sin(study.week)
    study["y"] = rng.poisson(
        study.years * np.exp(level / 2 + study.week * (study.arm == "drug") / 4)
    )
    study.to_csv("a.csv", index=False)
    return study.assign(**{"site/patient": study.site + "/" + study.patient.astype(str)})


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        (
            "--task site --task rater --drop patient",
            {"task_column": "site", "group_columns": ["rater"]},
        ),
        ("--task site,rater --drop patient", {"task_column": "site", "group_columns": ["rater"]}),
        (
            "--task site --group rater --drop patient",
            {"task_column": "site", "group_columns": ["rater"]},
        ),
        (
            "--task site --id rater --drop patient",
            {"task_column": "site", "group_columns": ["rater"]},
        ),
        (
            "--task site/patient --drop rater",
            {"task_column": "site/patient", "group_columns": ["site"]},
        ),
        (
            "--task site --drop patient,rater --curves WEEK",
            {"task_column": "site", "curves": ["week"]},
        ),
        ("--drop site,patient,rater --interactions arm:week", {"interactions": [("arm", "week")]}),
        (
            "--task site --drop patient,rater --exposure Years",
            {"task_column": "site", "exposure_column": "years", "loss": "poisson"},
        ),
        ("--task site --drop patient,rater --weights years", {"task_column": "site"}),
    ],
)
def test_flags_give_the_model_that_parameters_do(run, study, flags, parameters):
    keys = [*parameters.get("group_columns", []), *filter(None, [parameters.get("task_column")])]
    X = study[["arm", "week", "years", *keys]]
    weights = X.pop("years") if "--weights" in flags else None
    model = polytask.HierarchicalRegressor(**parameters).fit(X, study.y, weights)
    kind = "" if "--exposure" in flags else "--kind regression"
    line = f"fit a.csv --target y {flags} {kind} --out m"
    assert "Cross-validated" in run(line).out
    ensemble, new = polytask.load("m"), X.assign(**dict.fromkeys(keys, "new"))
    assert parameters.items() <= ensemble.linear_.get_params().items()
    assert len(run("explain m").table)
    study[X.columns.difference(keys)].to_csv("new.csv", index=False)
    typical = run("predict m new.csv --interval 0.9").table
    np.testing.assert_allclose(typical.y, ensemble.predict(new))
    np.testing.assert_allclose(typical[["lower", "upper"]], ensemble.predict_interval(new))

    assert "Cross-validated" in run(f"{line} --model hierarchical").out
    polytask.save(model, "python.model")
    np.testing.assert_allclose(run("predict m a.csv").table.y, model.predict(X), rtol=1e-6)
    study.to_csv("b.csv", index=False)
    np.testing.assert_allclose(
        run("predict python.model b.csv").table.iloc[:, -1], model.predict(X)
    )
    assert "Overall" in run("evaluate m a.csv").out
    np.testing.assert_allclose(run("predict m new.csv").table.y, model.predict(new), rtol=1e-6)


def test_other_models_take_further_groupings_as_categories(run, study):
    line = "a.csv --target y --kind regression --task site,rater --view a=arm,week --view b=years"
    run(f"fit {line} --drop patient --model agile --set alpha=0.1 --set gamma=1 --out m")
    assert "rater=20" in polytask.load("m").feature_names_
    study.drop(columns="rater").to_csv("new.csv", index=False)
    assert "no column 'rater'" in run("predict m new.csv").err
    options = "--group patient --models hierarchical,ridge --set alpha=1 --repeats 1"
    assert "hierarchical" in run(f"compare {line} {options}").out


def test_held_out_scores_use_the_weights_and_the_exposure(run, study):
    def r2(flags):
        out = run(f"fit a.csv --target y --task site --features week {flags} --out m").out
        return float(out.partition("r2_pooled ")[2].split()[0])

    study.assign(y=np.round(100 * study.years)).to_csv("a.csv", index=False)
    assert r2("--exposure years") > 0.99
    spoilt = study.index % 5 == 0
    study.assign(y=study.week + study.years / 99 + 50 * spoilt, w=1 - spoilt).to_csv(
        "a.csv", index=False
    )
    assert r2("--weights w") > 0.99


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--curves week --model caso", "--curves needs the model ensemble or hierarchical"),
        ("--interactions arm", "pairs such as arm:week"),
        ("--weights arm", "one column of numbers"),
        ("--exposure years --kind classification", "--exposure is for counts"),
    ],
)
def test_mistakes(run, study, flags, message):
    flags += " --kind regression" * ("--kind" not in flags)
    assert message in run(f"fit a.csv --target y --task site {flags} --out m", 2).err

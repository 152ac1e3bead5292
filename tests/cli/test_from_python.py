"""The library does what the command does, and the command takes the library's models."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import polytask
from polytask.penalties import Graph
from polytask.preprocessing import TableEncoder


def compare_with_the_command(run, path, task, target, text, number, name):
    frame = pd.read_csv(path)
    model = {
        "graph": polytask.MultiTaskRegressor(task_column=task, penalty=Graph(), standardize=True),
        "hierarchical": polytask.HierarchicalRegressor(task_column=task),
    }[name]
    search = polytask.MultiTaskSearchCV(make_pipeline(TableEncoder(task_column=task), model))
    search.fit(frame.drop(columns=target), frame[target])
    polytask.save(search, "python.model")

    new = frame[:6].iloc[:, ::-1].copy()
    new.loc[0, text], new.loc[1, text], new.loc[2, number] = "unheard of", None, None
    new.to_csv("new.csv", index=False)
    predicted = polytask.load("python.model").predict(new)
    run(f"fit {path} --task {task} --target {target} --model {name} --out command.model")
    np.testing.assert_allclose(run("predict command.model new.csv").table[target], predicted)
    from_python = run("predict python.model new.csv")
    np.testing.assert_allclose(from_python.table.target, predicted)
    assert "new category 'unheard of'" in from_python.err


def test_a_pipeline_predicts_as_the_command_does(run, table):
    table.drop(columns="name").to_csv("a.csv", index=False)
    compare_with_the_command(run, "a.csv", "site", "y", "sex", "u", "hierarchical")


@pytest.mark.filterwarnings("ignore:.*constant within each task")
def test_so_it_does_on_exam_scores(run, data_folder):
    path = data_folder / "sites" / "exam.csv"
    compare_with_the_command(run, path, "task", "target", "intake", "standLRT", "graph")


def test_an_estimator_saved_from_python(run, table):
    X = table[["site", "u", "v"]]
    model = polytask.MultiTaskRegressor(task_column="site").fit(X, table.y)
    polytask.save(model, "m")
    np.testing.assert_array_equal(run("predict m a.csv").table.target, model.predict(X))
    assert "Overall" in run("evaluate m a.csv --target y").out


@pytest.mark.parametrize("sort_classes", [False, True])
def test_scores_and_probabilities_are_those_of_the_positive_class(run, table, sort_classes):
    model = polytask.MultiTaskClassifier(pos_label="ill", sort_classes=sort_classes)
    polytask.save(model.fit(table[["u", "v"]], np.where(table.u > 0, "ill", "well")), "m")
    predicted = run("predict m a.csv --scores --probabilities").table
    assert (predicted.target == "ill").equals(predicted.score_target > 0)
    assert (predicted.target == "ill").equals(predicted.probability > 0.5)


def test_so_they_are_for_several_targets_in_sorted_order(run, table):
    y = (table[["u", "v"]] > 0).map({True: "ill", False: "well"}.get).add_prefix("y")
    model = polytask.MultiTaskClassifier(pos_label="ill", sort_classes=True)
    polytask.save(model.fit(table[["u", "v"]], y), "m")
    assert model.labels_.tolist() == [["well", "ill"]] * 2
    predicted = run("predict m a.csv --scores --probabilities").table
    assert (predicted.yv == "ill").equals(predicted.score_yv > 0)
    assert (predicted.yv == "ill").equals(predicted.probability_yv > 0.5)

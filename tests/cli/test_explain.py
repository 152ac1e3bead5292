"""`polytask explain` for a hierarchical model."""

import numpy as np
import pytest

import polytask

FIT = "fit a.csv --target y --task site --id name --jobs 1 --out m"


def test_the_typical_task_comes_alone_unless_all_are_asked_for(run, table):
    run(f"{FIT} --set varying=none")
    explained = run("explain m").table.set_index(["task", "feature"]).loc["(typical)"]
    assert list(explained)[-3:] == ["task_std", "df", "p_value"]
    for feature, truth in (("u", 2), ("sex=m", 1)):
        assert explained.lower[feature] - 0.02 < truth < explained.upper[feature] + 0.02
    assert "difference of their estimates" not in run("explain m").err
    other = run("explain m --by-task --reference sex=m --interval 0.5").table
    assert other.task.unique().tolist() == ["(typical)", "007", "1.0", "Zürich"]
    other = other.set_index(["task", "feature"]).loc["(typical)"]
    assert other.estimate["sex=f"] == pytest.approx(-explained.estimate["sex=m"])
    assert other.upper["u"] < explained.upper["u"]
    assert "no level 'x'" in run("explain m --reference sex=x", 2).err
    assert "COLUMN=LEVEL" in run("explain m --reference sex", 2).err
    assert "for classes and counts" in run("explain m --ratios", 2).err


def test_ratios(run, table):
    noise = np.random.default_rng(1).normal(size=len(table))
    table.assign(y=np.where(table.u + noise > 0, "ill", "well")).to_csv("a.csv", index=False)
    run(f"{FIT} --model hierarchical")
    found = run("explain m --ratios")
    np.testing.assert_allclose(found.table.estimate, np.exp(polytask.load("m").effects().estimate))
    assert "multiplies the odds" in found.err


def test_the_average_slope_of_a_curve_is_called_so(run, table):
    run(f"{FIT} --model hierarchical --curves u")
    assert "For 'u', the estimate is the average slope" in run("explain m").err

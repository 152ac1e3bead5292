"""`polytask explain` for a hierarchical model."""

import contextlib
import io
from pathlib import Path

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


def test_a_site_without_any_label_stops_no_command(run, table):
    table.assign(y=table.y.mask(table.site == "007")).to_csv("a.csv", index=False)
    data = "a.csv --task site --target y --id name"
    assert "2 tasks" in run(f"fit {data} --model hierarchical --out m --report r.html").out
    assert len(run("predict m a.csv").table.dropna()) == 60
    run(f"compare {data} --models hierarchical --repeats 1")


def test_a_table_reaches_an_output_that_takes_only_text(run, table):
    run("fit a.csv --task site --target y --id name --model hierarchical --out m")
    with contextlib.redirect_stdout(io.StringIO()) as text:
        run("explain m")
    assert text.getvalue() == run("explain m").out


def test_the_user_is_told_when_blanks_leave_no_intervals(run, table):
    table.assign(w=table.w.where(table.index < 6)).to_csv("a.csv", index=False)
    run("fit a.csv --task site --target y --id name --model hierarchical --out m --report r.html")
    assert "--drop" in run("explain m").err
    assert b"columns with many blanks" in Path("r.html").read_bytes()

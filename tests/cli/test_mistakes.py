import errno
import os
from pathlib import Path

import pytest

FIT = "fit a.csv --target y --task site --id name --model ridge --out m"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (FIT.replace("a.csv", "b.csv"), "b.csv: No such file"),
        (FIT.replace("--target y", ""), "--target"),
        (FIT.replace("ridge", "forest"), "The models are ensemble, hierarchical"),
        (FIT.replace("ridge", "item2"), "classification only"),
        (FIT + " --set alpha", "NAME=VALUE"),
        (FIT + " --set alpha=big", "--set alpha must be"),
        (FIT + " --set gamma=1", "no parameter 'gamma'"),
        (FIT + " --scoring auc", "does not suit a regressor"),
        (FIT + " --kind classification", "holds fractions"),
        (FIT + " --positive 1", "two classes"),
        (FIT + " --tfidf", "Negative values"),
        (FIT + " --view a=u", "In no view"),
        (FIT + " --workers 0", "--workers must be"),
        (FIT + " --jobs 0", "--jobs must be"),
        (FIT + " --set random_state=-1", "--set random_state takes"),
        (FIT + " --weights u", "--weights needs a number of at least 0"),
        ("explain a.csv --interval 95", "--interval"),
        ("compare a.csv --target y --id name --holdout sites", "--holdout must be"),
        (FIT.replace("--out m", "--out a.csv"), "would be overwritten"),
        (FIT + " --group sex --group site", "--group takes one value"),
        (FIT + " --report none/r.html", "none: No such file"),
        (FIT.replace("ridge", "hierarchical --set loss=poisson --jobs 2"), "needs counts"),
        ("fit a.csv --target y --task name --out m", "every row has its own 'name'"),
        (FIT + " --covariates nothing", "--covariates"),
        (FIT.replace("ridge", "mfm --covariates u"), "cannot leave features unshrunk"),
        ("compare a.csv --target y --id name --holdout tasks", "Name it with --task"),
        ("select a.csv --target y --model caso", "caso selects no features"),
        ("predict a.csv a.csv", "not a polytask model"),
    ],
)
def test_one_message_and_status_2(run, table, line, message):
    result = run(line, 2)
    assert message in result.err.splitlines()[-1]
    assert (result.out, os.listdir()) == ("", ["a.csv"])


def test_a_blank_weight_is_a_mistake(run, table):
    table.assign(w=[None, *[2] * 59]).to_csv("a.csv", index=False)
    assert "in every row" in run(f"{FIT} --weights w", 2).err


@pytest.mark.parametrize(
    ("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "Disk full"), 2)]
)
def test_earlier_outputs_stay_whole(run, table, monkeypatch, failure, status):
    def fail(_):
        raise failure

    run(FIT)
    run("predict m a.csv --out p.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(os, "fsync", fail)
    run(FIT + " --set alpha=5", status)
    run("predict m a.csv --scores --out p.csv", status)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before

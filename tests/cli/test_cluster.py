import json
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

FIT = "fit parts --target y --task site --id name --model ridge --set alpha=0.5 --set tol=1e-12"


@pytest.fixture
def parts(table):
    Path("parts").mkdir()
    table = table.sort_values("site").reset_index(drop=True)
    for number, start in enumerate(range(0, 60, 15)):
        table[start : start + 15].to_parquet(f"parts/{number}.parquet", index=False)


def test_a_cluster_gives_the_model_that_memory_does(run, parts):
    run(f"{FIT} --drop sex --out local")
    expected = run("predict local parts").table
    # Threads spare two starts of Python. Over TCP, all that the workers get is still pickled.
    places = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **places) as workers:
        cluster = f"--scheduler {workers.scheduler_address}"
        assert "'sex': rows that stay on a cluster" in run(f"{FIT} {cluster} --out m", 2).err
        both = run(f"{FIT.replace('target y', 'target y,w')} --drop sex {cluster} --out m").out
        assert "Cross-validated  r2_pooled 0." in both
        run(f"{FIT} --drop sex {cluster} --out m")
        predicted = run(f"predict m parts {cluster}").table
        scores = json.loads(run(f"evaluate m parts --json {cluster}").out)
        run(f"{FIT.replace('parts', 'a.csv')} --drop sex {cluster} --out spread")
    assert predicted[["name", "site"]].equals(expected[["name", "site"]])
    np.testing.assert_allclose(predicted.y, expected.y, atol=1e-5)
    np.testing.assert_allclose(run("predict spread parts").table.y, expected.y, atol=1e-5)
    local = json.loads(run("evaluate local parts --json").out)
    assert scores["overall"] == pytest.approx(local["overall"], rel=1e-5)


def test_workers_start_a_local_cluster(run, parts):
    printed = run(
        "fit parts --target site --categorical site --drop sex,name --workers 1 --out m"
    ).out
    assert "4 features, 3 tasks" in printed

"""Statistics packages and AnnData. Those in formats/ were written by R 4, anndata and mudata."""

import gzip
import random
import sys
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from scipy import sparse
from support.files import write

from polytask import InputError, MultiTaskRegressor
from polytask.io import read, read_like
from polytask.io.readers import _limits

FORMATS = Path(__file__).with_name("formats")


def write_h5ad(path, X, obs):
    with h5py.File(path, "w") as file:
        file["X"] = X.to_numpy(float)
        for name, table in (("obs", obs), ("var", pd.DataFrame(index=X.columns))):
            group = file.create_group(name)
            group.attrs.update({"_index": "_index", "column-order": [*table.columns]})
            group["_index"] = [*map(str, table.index)]
            for column, values in table.items():
                group[column] = values.tolist()
    return path


def test_one_table_in_each_format_gives_one_model(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.normal(size=30).round(2), "sex": ["f", "m", "m"] * 10})
    table["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=30), "D")
    table["site"], table["y"] = ["a", "b"] * 15, table["dose"] + rng.normal(size=30).round(2)
    table.loc[3, "dose"] = np.nan
    plain = table.astype({"sex": object, "site": object})
    as_text = plain.assign(seen=table["seen"].dt.strftime("%Y-%m-%d").astype(object))
    coded = plain.assign(sex=(table["sex"] == "m") + 1)
    labels = {"variable_value_labels": {"sex": {1: "f", 2: "m"}}}
    kinds = ["real", "{f,m}", "date", "string", "real"]
    arff = "".join(f"@attribute {n} {kind}\n" for n, kind in zip(table, kinds, strict=True))
    arff = f"@relation r\n{arff}@data\n" + table.to_csv(header=False, index=False, na_rep="?")
    writers = {
        "csv": lambda path: table.to_csv(path, index=False),
        "xlsx": lambda path: table.to_excel(path, index=False),
        "parquet": table.to_parquet,
        "arff": lambda path: write(path, arff),
        "sav": lambda path: pyreadstat.write_sav(coded, path, **labels),
        "dta": lambda path: pyreadstat.write_dta(coded, path, **labels),
        "xpt": lambda path: pyreadstat.write_xport(plain, path),
        "rds": lambda path: rdata.write_rds(path, as_text),
        "h5ad": lambda path: write_h5ad(path, table[["dose"]], as_text.drop(columns="dose")),
    }

    def model(X, y):
        return MultiTaskRegressor(task_column="site").fit(X, y)

    expected = model(table.drop(columns="y"), table["y"])
    for suffix, save in writers.items():
        save(path := tmp_path / f"a.{suffix}")
        data = read(path, target="y", task="site", features="*" if suffix == "h5ad" else None)
        found = model(data.X[["dose", "sex", "seen", "site"]], data.y)
        np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-9, err_msg=suffix)


def test_value_labels_and_declared_missing_values(tmp_path):
    def saved(**columns):
        labels = {"arm": {1: "drug", 2: "placebo", 9: "refused"}, "pain": {1: "none", 5: "worst"}}
        missing = {"arm": [9], "age": [{"lo": 900, "hi": 999}]}
        path = tmp_path / "a.sav"
        pyreadstat.write_sav(
            pd.DataFrame(columns), path, variable_value_labels=labels, missing_ranges=missing
        )
        return path

    data = read(saved(arm=[1, 2, 9], pain=[1, 3, 5], age=[40, 998, 50]))
    expected = {"arm": ["drug", "placebo", 0], "pain": [1, 3, 5], "age": [40, 0, 50]}
    assert data.X.astype(object).fillna(0).to_dict("list") == expected
    new = read_like(saved(arm=[2, 3], pain=[1, 5], age=[30, 31]), data.layout)
    assert new.X.to_dict("list") == {"arm": ["placebo", "3"], "pain": [1, 5], "age": [30, 31]}


def test_a_tibble_of_r():
    data = read(FORMATS / "visits.rds", target="score", task="site")
    assert data.ids.iloc[:, 0].tolist() == [*"pqrs"]
    assert data.X.to_csv(index=False).splitlines() == [
        "age,sex,seen,at,ill,note,arm,site",
        "61.0,f,2024-01-31,2024-01-31 12:30:00,1.0,u,drug,Zürich",
        ",m,,,0.0,,placebo,Zürich",
        "55.0,,1965-02-01,2024-02-01 00:00:00,,v,,Bern",
        "70.0,m,2023-12-05,2024-02-02 00:00:00,1.0,u,placebo,Bern",
    ]


def test_a_workspace_with_a_frame_a_matrix_and_a_function():
    path = FORMATS / "study.rda"
    with pytest.raises(InputError, match="one of 'visits', 'genes' with `sheet`"):
        read(path)
    data = read(path, sheet="genes", transpose=path)
    assert data.X.to_dict("list") == {"g": [1, 3, 5], "h": [2, 4, 6.5]}


def test_anndata_has_its_features_in_x_and_its_roles_in_obs():
    data = read(FORMATS / "rna.h5ad.gz", target="y")
    assert (sparse.issparse(data.X), data.feature_names) == (True, ("g", "CD4"))
    assert (data.X.toarray().tolist(), data.y.tolist()) == (
        [[1, 0], [0, 2], [3, 4]],
        [0.5, 1.5, 2.5],
    )


def test_modalities_are_views_that_may_lack_rows():
    data = read(FORMATS / "both.h5mu.gz", target="y", task="site")
    assert data.views == {"rna": ["g", "rna__CD4"], "prot": ["prot__CD4", "k"]}
    np.testing.assert_array_equal(data.X["prot__CD4"], [5, np.nan, 7])
    assert data.X["site"].tolist() == [*"aab"]


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.sav", "pyreadstat", "stats"), ("a.rds", "rdata", "stats"), ("a.h5mu", "h5py", "omics")],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"polytask\[{extra}\]"):
        read(write(tmp_path / name, ""))


def test_the_limits_hold(tmp_path, monkeypatch):
    table = pd.DataFrame({"x": [0.5] * 200})
    with h5py.File(write_h5ad(tmp_path / "a.h5ad", table, table[[]]), "a") as file:
        del file["X"]
        file.create_dataset("X", (10**6, 10**6), dtype=float, chunks=True)
    pyreadstat.write_dta(table, tmp_path / "a.dta")
    write(tmp_path / "a.rds", gzip.compress(bytes(10**6)))
    monkeypatch.setattr(_limits, "MAX_BYTES", 10**5)
    for name, cells in (("a.h5ad", _limits.MAX_CELLS), ("a.dta", 100), ("a.rds", 100)):
        monkeypatch.setattr(_limits, "MAX_CELLS", cells)
        with pytest.raises(InputError, match="the limit"):
            read(tmp_path / name)


def test_a_link_to_another_file_is_not_followed(tmp_path):
    table = pd.DataFrame({"x": [0.5, 1]})
    other = write_h5ad(tmp_path / "other.h5ad", table, table[[]])
    with h5py.File(write_h5ad(tmp_path / "a.h5ad", table, table[[]]), "a") as file:
        del file["X"]
        file["X"] = h5py.ExternalLink(other, "X")
    with pytest.raises(InputError, match="links to another file"):
        read(tmp_path / "a.h5ad")


@pytest.mark.parametrize("name", ["visits.rds", "both.h5mu.gz", "a.sav"])
def test_damage_gives_data_or_our_error(tmp_path, name):
    rng, path = random.Random(0), tmp_path / name.removesuffix(".gz")
    if name == "a.sav":
        pyreadstat.write_sav(pd.DataFrame({"x": [0.5, 1], "c": ["u", "v"]}), path)
    content = (
        path.read_bytes() if name == "a.sav" else gzip.decompress((FORMATS / name).read_bytes())
    )
    with pytest.raises(InputError, match="may be damaged"):
        read(write(path, content[: len(content) // 2]))
    damaged = bytearray(content)
    for _ in range(3):
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
    with suppress(InputError):
        read(write(path, bytes(damaged)))

import numpy as np
import pandas as pd
import pytest

from polytask import InputError
from polytask.io import read, read_lazily
from polytask.io.readers import _parquet

FRAME = pd.DataFrame({"site": ["a", "b"] * 6, "x": np.arange(12) / 8, "y": np.arange(12) / 4})


def test_parts_come_in_the_order_of_their_numbers(tmp_path):
    for row in range(12):
        FRAME[row : row + 1].to_parquet(tmp_path / f"part.{row}.parquet")
    assert read(tmp_path, target="y").y.tolist() == FRAME.y.tolist()
    assert read_lazily(tmp_path).compute(scheduler="sync").y.tolist() == FRAME.y.tolist()


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.set_axis(np.arange(12) ** 2),
        FRAME.set_index("site"),
        # Not a range: old pyarrow cannot read back a range beside another level.
        FRAME.set_axis(np.arange(12) ** 2).set_index("site", append=True),
        FRAME.set_index("site", drop=False),
        FRAME.set_index(["site", "x"]),
        FRAME.rename(columns={"x": "x "}),
    ],
)
def test_named_levels_of_the_index_are_columns(tmp_path, frame):
    frame.to_parquet(path := tmp_path / "a.parquet")
    lazy = read_lazily(path)
    assert sorted(lazy.columns) == ["site", "x", "y"]
    for given in (path, {"frame": frame}, {"part": lazy.compute(scheduler="sync")}):
        data = read(given, target="y", task="site")
        assert data.X.to_dict("list") == FRAME[["x", "site"]].to_dict("list")


def test_a_column_that_only_later_parts_have_is_not_lost(tmp_path):
    FRAME.to_parquet(tmp_path / "0.parquet")
    FRAME.assign(z=1.5).to_parquet(tmp_path / "1.parquet")
    for reader in (read, read_lazily):
        with pytest.raises(InputError, match="some of its parts have the column 'z'"):
            reader(tmp_path)


def test_a_declared_category_is_never_missing(tmp_path):
    frame = pd.DataFrame({"region": pd.Categorical(["NA", "EU", None])})
    frame.to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").X["region"].fillna("-").tolist() == ["NA", "EU", "-"]


def test_a_large_file_and_a_folder_by_value_become_partitions(tmp_path, monkeypatch):
    monkeypatch.setattr(_parquet, "_PARTITION_BYTES", 500)
    FRAME.to_parquet(tmp_path / "a.parquet", row_group_size=2)
    FRAME.to_parquet(tmp_path / "by site", partition_cols=["site"], index=False)
    for path in tmp_path.iterdir():
        lazy = read_lazily(path)
        rows = lazy.compute(scheduler="sync").sort_values("x")
        assert (lazy.npartitions > 1, rows.to_dict("list")) == (True, FRAME.to_dict("list"))

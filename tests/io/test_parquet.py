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


def test_folders_above_a_file_are_no_columns(tmp_path):
    (folder := tmp_path / "site=all" / "run=3").mkdir(parents=True)
    FRAME.to_parquet(folder / "a.parquet")
    for path in (folder, folder / "a.parquet"):
        assert read(path).X.to_dict("list") == FRAME.to_dict("list")


def test_a_folder_by_value_keeps_leading_zeros(tmp_path):
    FRAME.assign(site=["007", "7"] * 6).to_parquet(tmp_path, partition_cols=["site"])
    assert {*read(tmp_path, task="site", categorical="site").X["site"]} == {"007", "7"}


@pytest.mark.parametrize("first", [[1, 0], [True, False], [None, None]])
def test_parts_take_the_widest_type_and_keep_their_index(tmp_path, monkeypatch, first):
    monkeypatch.setattr(_parquet, "_PARTITION_BYTES", 50)
    for start, x in ((0, first), (2, [0.25, 0.5])):
        part = pd.DataFrame({"x": x}, pd.RangeIndex(start, start + 2, name="who"))
        part.to_parquet(tmp_path / f"{start}.parquet", row_group_size=1)
    for given in (tmp_path, {"lazy": read_lazily(tmp_path).compute(scheduler="sync")}):
        data = read(given, id="who")
        assert (data.X["x"].tolist()[2:], data.ids["who"].tolist()) == ([0.25, 0.5], [*"0123"])

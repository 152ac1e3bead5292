"""Parquet files, and folders of them."""

from pathlib import Path

import numpy as np
import pandas as pd

from polytask._errors import InputError
from polytask._typing import Array
from polytask.io._bytes import import_extra, library_errors
from polytask.io._limits import check_bytes, check_shape
from polytask.io._names import tidy
from polytask.io._source import TEXT, Source, require_distinct


def read_parquet(path: Path) -> Source:
    datasets = import_extra("pyarrow.dataset", "parquet")
    with library_errors("Parquet"):
        dataset = datasets.dataset(path, format="parquet", partitioning="hive")
        groups = [group for file in dataset.get_fragments() for group in file.row_groups]
    try:
        check_shape(sum(group.num_rows for group in groups), len(dataset.schema), dense=True)
        check_bytes(sum(group.total_byte_size for group in groups))
    except ValueError as error:
        raise InputError(
            f"{error} With --workers or --scheduler, Dask reads it in parts."
        ) from None
    with library_errors("Parquet"):
        frame = dataset.to_table().to_pandas(integer_object_nulls=True)
    return frame_source(frame.reset_index(drop=not any(frame.index.names)))


def frame_source(frame: pd.DataFrame) -> Source:
    names = [tidy(str(name)) for name in frame.columns]
    require_distinct(names)
    columns = {name: _cells(column) for name, (_, column) in zip(names, frame.items(), strict=True)}
    declared = {
        name for name, dtype in zip(names, frame.dtypes, strict=True) if dtype == "category"
    }
    return Source(columns=columns, lines=np.arange(1, len(frame) + 1), categorical=declared)


def _cells(column: pd.Series) -> Array:
    if column.dtype.kind == "f":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if column.dtype.kind in "iu" and not column.hasnans:
        return np.asarray(column)
    values = column.astype(object).where(column.notna(), "")
    return np.strings.strip(np.array(values.map(str).tolist(), dtype=TEXT))

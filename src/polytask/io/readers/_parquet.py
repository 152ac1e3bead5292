"""Parquet files, folders of them, and pandas frames."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import tidy
from polytask.io._files import import_extra
from polytask.io.readers._bytes import library_errors
from polytask.io.readers._cells import Cells, text_of
from polytask.io.readers._limits import LimitError, check_bytes, check_shape
from polytask.io.readers._source import SourceFile, numbered_names

_PARTITION_BYTES = 2**28
_UNNAMED_INDEX = re.compile(r"__(null_dask_index|index_level_\d+)__")


def _dataset(path: Path) -> Any:
    """A pyarrow dataset, with part 2 before part 10 as Dask has them."""
    path.stat()
    datasets = import_extra("pyarrow.dataset", "parquet")
    arrow = import_extra("pyarrow", "parquet")

    def opened(keys: Any) -> Any:
        # Given one file, pyarrow would take columns from the names of the folders above it.
        return datasets.dataset(path.resolve(), partitioning=keys if path.is_dir() else None)

    with library_errors("Parquet"):
        found = opened("hive")
        keys = found.partitioning.schema if found.partitioning and path.is_dir() else []
        if padded := set(re.findall(r"([^/]+)=0\d", "/".join(found.files))):  # 007 is not 7.
            types = [(k.name, "string" if k.name in padded else k.type) for k in keys]
            found = opened(datasets.partitioning(arrow.schema(types), flavor="hive"))
        parts = sorted(found.get_fragments(), key=lambda part: _natural_order(part.path))
        kinds = defaultdict(set)
        for field in (field for part in parts for field in part.physical_schema):
            kinds[field.name].add(field.type)
    if not parts:
        raise InputError("It holds no Parquet file.")
    if later := sorted(
        n for n in kinds.keys() - found.schema.names if not _UNNAMED_INDEX.fullmatch(n)
    ):
        raise InputError(f"Only some of its parts have the column {listed(later)}.")

    def widest(field: Any) -> Any:
        """Each part is cast to one type, and the first part's may be the narrowest."""
        own = {str(kind): kind for kind in kinds[field.name]}
        for kind in ("large_string", "string", "double", "float", "int64", "int32"):
            if len(own) > 1 and kind in own:
                return field.with_type(arrow.float64() if kind == "float" else own[kind])
        return field

    schema = arrow.schema(map(widest, found.schema), found.schema.metadata)
    return datasets.FileSystemDataset(parts, schema, found.format, found.filesystem)


def _natural_order(name: str) -> list[Any]:
    return [int(piece) if j % 2 else piece for j, piece in enumerate(re.split(r"(\d+)", name))]


def read_parquet(path: Path) -> SourceFile:
    dataset = _dataset(path)
    with library_errors("Parquet"):
        groups = [group for part in dataset.get_fragments() for group in part.row_groups]
    try:
        check_shape(sum(group.num_rows for group in groups), len(dataset.schema), dense=True)
        check_bytes(sum(group.total_byte_size for group in groups))
    except LimitError as error:
        raise LimitError(f"{error} A Dask cluster can read it in parts.") from None
    with library_errors("Parquet"):
        parts = [_part_table(part, None, dataset.schema) for part in dataset.get_fragments()]
        table = import_extra("pyarrow", "parquet").concat_tables(parts)
        frame = table.to_pandas(integer_object_nulls=True)
    return frame_source(frame)


def lazy_frame(path: Path) -> Any:
    """A partition for each file, or for each run of row groups in a large one.

    Dask's own reader loses or refuses some levels of pandas' index.
    """
    dataset, pieces = _dataset(path), []
    with library_errors("Parquet"):
        for part in dataset.get_fragments():
            ends = np.cumsum([group.total_byte_size for group in part.row_groups])
            runs = ends // _PARTITION_BYTES
            pieces += [(part, np.flatnonzero(runs == run).tolist()) for run in np.unique(runs)]
        meta = _read_piece((next(dataset.get_fragments()), []), dataset.schema)
    if not pieces:
        raise InputError("There are no rows of data.")
    dask_frames = import_extra("dask.dataframe", "dask")
    return dask_frames.from_map(_read_piece, pieces, schema=dataset.schema, meta=meta)


def _read_piece(piece: tuple[Any, list[int]], schema: Any) -> pd.DataFrame:
    return _flattened(_part_table(*piece, schema).to_pandas())


def _part_table(part: Any, row_groups: list[int] | None, schema: Any) -> Any:
    """pandas stores an index that counts as its two ends, and each part has its own."""
    table = (part if row_groups is None else part.subset(row_group_ids=row_groups)).to_table(schema)
    for level in (part.physical_schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, dict) and level["name"] not in (None, *schema.names):
            counts = range(level["start"], level["stop"], level["step"])
            first = sum(group.num_rows for group in part.row_groups[: min(row_groups or [0])])
            if len(counts) == part.metadata.num_rows:
                values = np.array(counts[first : first + len(table)], dtype=np.int64)
                table = table.add_column(0, str(level["name"]), [values])
    return table


def _flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """With tidy names, and with each named level of the index as a column."""
    levels = [
        name
        for name in frame.index.names
        if name is not None
        and name not in frame.columns
        and not _UNNAMED_INDEX.fullmatch(str(name))
    ]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    return frame.set_axis([tidy(str(name)) for name in frame.columns], axis=1)


def frame_source(frame: pd.DataFrame) -> SourceFile:
    if not isinstance(frame, pd.DataFrame):
        raise InputError("A dict must hold pandas frames. Give several paths as a list.")
    frame = _flattened(frame)
    names, repeats = numbered_names(frame.columns)
    frame = frame.set_axis(names, axis=1)
    return SourceFile(
        columns={name: _cells(column) for name, column in frame.items()},
        lines=np.arange(1, len(frame) + 1),
        repeats=repeats,
        categorical={name for name, dtype in frame.dtypes.items() if dtype == "category"},
    )


def _cells(column: pd.Series) -> Cells:
    if column.dtype.kind == "f":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if column.dtype.kind in "iu" and not column.hasnans:
        return np.asarray(column)
    values = column.astype(object).where(column.notna(), "")
    return text_of(values.map(str).to_numpy(object)).respelt(str.strip)

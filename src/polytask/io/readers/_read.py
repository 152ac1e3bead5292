"""Training files as a `Dataset`, or as a Dask frame."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from scipy import sparse

from polytask._errors import InputError
from polytask._text import Names
from polytask.io._files import import_extra
from polytask.io.readers._assemble import FileDataset, assemble
from polytask.io.readers._clean import as_codes, clean
from polytask.io.readers._combine import combine, spell_alike
from polytask.io.readers._formats import Files, Paths, as_paths, named_errors, open_sources
from polytask.io.readers._layout import assign_roles, name_row_names
from polytask.io.readers._parquet import lazy_frame
from polytask.io.readers._source import ColumnNames, Options, patterns


def read(
    paths: Paths,
    *,
    target: ColumnNames = None,
    task: str | None = None,
    views: Mapping[str, ColumnNames] | None = None,
    drop: ColumnNames = None,
    id: ColumnNames = None,
    group: str | None = None,
    categorical: ColumnNames = None,
    stack: bool = False,
    prefix: bool = False,
    features: ColumnNames = None,
    cells: str | None = None,
    part: str | None = None,
    sheet: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    transpose: Files | None = None,
    header: bool | None = None,
    missing: ColumnNames = None,
    skip_rows: int = 0,
    date_order: str | None = None,
) -> FileDataset:
    """Read tables from files of text, Excel, Parquet, statistics packages, AnnData and others.

    No value is filled or encoded: an empty cell is NaN, and text stays text. Columns are given
    as a list or a comma-separated string of names and glob patterns.

    Parameters
    ----------
    paths : path, list of paths, or dict from name to frame
        Several files are views of the same rows, joined on `id` or else by position. A pandas
        frame is read as a Parquet file of that name would be.
    target : columns, optional
        What to predict; in a .mat file, a variable. By default what the format marks as labels.
    task : str, optional
        The column that says which task a row belongs to. In "a,b", b is a further grouping, and
        "site/patient" makes the pair the task, and the site a grouping.
    views : dict from view name to columns, optional
        By default each file, or each cell of a .mat file, is a view.
    drop, id : columns, optional
        Columns to leave out, and columns that identify a row.
    group : str, optional
        The column whose equal values keep rows on one side of every split.
    categorical : columns, optional
        Columns to take as text exactly as spelt, even if they look like numbers, ids or dates.
        In them, NA is a category.
    stack : bool
        The files hold further rows, not further columns.
    prefix : bool
        Name each feature `file__column`.
    features : columns, optional
        The features; in a .mat file, the variables that hold them. By default every column that
        has no other role.
    cells : {"views", "tasks"}, optional
        What the cells of a .mat file are, where their shapes do not tell.
    part : str, optional
        Of a .mat file with several parts, such as "train" or "test".
    sheet : str, optional
        Of a workbook, by default the first with the named columns; or a table of an R file.
    labels : path, optional
        Mulan's XML file, if it is not beside the ARFF file.
    decimal : {".", ","}, optional
        The decimal mark of delimited text, where its numbers do not tell.
    encoding : str, optional
        Of text that is not UTF-8, UTF-16, Windows-1252 or Windows-1254.
    transpose : path or list of paths, optional
        Those of the files that have their samples in columns and their features in rows.
    header : bool, optional
        Whether a table's first row holds names. If not, the columns are named "1", "2" and so on.
        By default it does, unless it looks like the rows below it.
    missing : list of str, optional
        Further spellings of a missing value: "999" for all features and targets, or "age=999".
        "age=" says that one column has none, and an empty list that no column has.
    skip_rows : int
        Rows of labels or units under the header.
    date_order : {"dmy", "mdy", "ymd"}, optional
        Of dates such as 01/02/2024, where no date in the file shows it.

    Returns
    -------
    FileDataset
        `X` is a pandas frame, or a CSR array for sparse files; `y` is a series, a frame or None.
        `notices` says what was assumed.

    Raises
    ------
    InputError
        If a file is faulty, or allows two readings of which neither is likely enough.
    """
    if views is not None and not isinstance(views, Mapping):
        raise InputError(f"`views` must be a dict from view name to columns; got {views!r}.")
    options = Options(
        target=patterns(target),
        task=patterns(task),
        id=patterns(id),
        group=patterns(group),
        drop=patterns(drop),
        categorical=patterns(categorical),
        views={view: patterns(names) for view, names in views.items()} if views else None,
        stack=stack,
        prefix=prefix,
        features=patterns(features),
        cells=cells,
        part=part,
        sheet=sheet,
        labels=None if labels is None else os.fspath(labels),
        decimal=decimal,
        encoding=encoding,
        header=header,
        missing=as_codes(missing),
        skip_rows=skip_rows,
        date_order=date_order,
    )
    sources = open_sources(paths, options, transpose)
    notices = [notice for source in sources for notice in source.notices]
    name_row_names(sources, options.id, notices)
    roles = (*options.target, *options.levels, *options.id, *options.group, *options.drop)
    for position, source in enumerate(sources[: 1 if stack else -1]):
        index = Names(source.names)
        shared = source.names if stack else [name for p in roles for name in index.match(p)]
        spell_alike(sources[position + 1 :], shared)
    layout = assign_roles(sources, options, notices)
    layout = clean(sources, layout, options, fitted=False)
    sources = combine(sources, layout, stack, notices, fitted=False)
    data = assemble(sources, layout, notices, fitted=False)
    place = {n: j if sparse.issparse(data.X) else n for j, n in enumerate(layout.features)}
    by_view = {view: [place[name] for name in names] for view, names in layout.views.items()}
    return replace(data, views=by_view or None)


def read_lazily(paths: Files) -> Any:
    """Open Parquet data as a Dask frame, with the columns and the rows that `read` would find.

    Parameters
    ----------
    paths : path or list of paths
        Parquet files or folders, each of which holds further rows.

    Returns
    -------
    dask.dataframe.DataFrame
    """
    dask_frames = import_extra("dask.dataframe", "dask")
    frames = []
    for path in as_paths(paths):
        with named_errors(path):
            frames.append(lazy_frame(path))
    return dask_frames.concat(frames)

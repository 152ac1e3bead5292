"""Files to a `Dataset`: for the first time, or again as a model's training files were."""

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import check_choice, listed
from polytask.io._assemble import FileDataset, assemble, combine
from polytask.io._combine import spell_alike
from polytask.io._formats import read_source
from polytask.io._layout import (
    Layout,
    add_prefixes,
    assign_roles,
    find_views,
    require_one_home,
    titles_of,
)
from polytask.io._names import Names
from polytask.io._parquet import frame_source
from polytask.io._source import Options, Source

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Any]
Columns = str | Sequence[str] | None


def read(
    paths: Paths,
    *,
    target: Columns = None,
    task: str | None = None,
    views: Mapping[str, Columns] | None = None,
    drop: Columns = None,
    id: Columns = None,
    group: str | None = None,
    categorical: Columns = None,
    stack: bool = False,
    prefix: bool = False,
    features: Columns = None,
    cells: str | None = None,
    part: str | None = None,
    sheet: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> FileDataset:
    """Read CSV, TSV, xlsx, Parquet, ARFF, LIBSVM or MATLAB files, gzipped or not.

    No value is filled or encoded: an empty cell is NaN, and text stays text. Columns are given
    as a list or a comma-separated string of names and glob patterns.

    Parameters
    ----------
    paths : path or list of paths
        Several files are views of the same rows, joined on `id` or else by position.
    target : columns, optional
        What to predict; in a .mat file, a variable. By default what the format marks as labels.
    task : str, optional
        The column that says which task a row belongs to.
    views : dict from view name to columns, optional
        By default each file, or each cell of a .mat file, is a view.
    drop, id : columns, optional
        Columns to leave out, and columns that identify a row.
    group : str, optional
        The column whose equal values keep rows on one side of every split.
    categorical : columns, optional
        Columns to take as text exactly as spelt, even if they look like numbers.
    stack : bool
        The files hold further rows, not further columns.
    prefix : bool
        Name each feature `file__column`.
    features : str or list of str, optional
        The variables of a .mat file that hold the features.
    cells : {"views", "tasks"}, optional
        What the cells of a .mat file are, where their shapes do not tell.
    part : str, optional
        Of a .mat file with several parts, such as "train" or "test".
    sheet : str, optional
        Of a workbook. By default the first with the named columns.
    labels : path, optional
        Mulan's XML file, if it is not beside the ARFF file.
    decimal : {".", ","}, optional
        The decimal mark of delimited text, where its numbers do not tell.
    encoding : str, optional
        Of text that is not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    Dataset
        `X` is a pandas frame, or a CSR array for sparse files; `y` is a series, a frame or None.
        It also has `feature_names` and `notices`.
    """
    if views is not None and not isinstance(views, Mapping):
        raise InputError(f"views must be a dict from view name to columns; got {views!r}.")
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
    )
    return read_sources(open_sources(paths, options), options)


def read_like(
    paths: Paths,
    layout: Layout,
    *,
    with_targets: bool = False,
    target: str | None = None,
    stack: bool = False,
    features: Columns = None,
    cells: str | None = None,
    part: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> FileDataset:
    """Read new files as the training files were read."""
    if target is not None:
        if len(layout.targets) > 1:
            raise InputError("`target` is for a model with one target.")
        text = (*layout.categorical, *[target] * (layout.targets[0] in layout.categorical))
        layout = replace(layout, targets=(target,), categorical=text)
    options = options_for(
        layout,
        stack=stack,
        features=patterns(features),
        cells=cells,
        part=part,
        sheet=sheet,
        decimal=decimal,
        encoding=encoding,
    )
    return read_sources_as(open_sources(paths, options), layout, options, with_targets=with_targets)


def patterns(columns: Columns) -> tuple[str, ...]:
    if columns is None:
        return ()
    return (columns,) if isinstance(columns, str) else tuple(map(str, columns))


def open_sources(paths: Paths, options: Options) -> list[Source]:
    if options.cells is not None:
        check_choice("cells", options.cells, ("views", "tasks"))
    if options.decimal is not None:
        check_choice("decimal", options.decimal, (".", ","))
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        raise InputError(f"There is no encoding named {options.encoding!r}.") from None
    if isinstance(paths, Mapping):
        return [replace(frame_source(frame), file=name) for name, frame in paths.items()]
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]
    if not files:
        raise InputError("There is no file to read.")
    return [read_source(file, options) for file in files]


def read_sources(sources: list[Source], options: Options) -> FileDataset:
    notices = [notice for source in sources for notice in source.notices]
    if options.stack:
        spell_alike(sources[1:], sources[0].names)
    elif len(sources) > 1:
        roles = (*options.target, *options.task, *options.id, *options.group, *options.drop)
        for position, source in enumerate(sources):
            index = Names(source.names)
            spell_alike(sources[position + 1 :], [n for p in roles for n in index.match(p)])
    layout, unused = assign_roles(sources, options)
    others = unused.union(layout.non_features)
    for source in sources:
        index = Names(source.names)
        source.categorical.update(n for p in options.categorical for n in index.match(p))
    prefixes = titles_of(sources) if options.prefix and not options.stack else []
    everything = Names(name for source in sources for name in source.names)
    text = everything.select(options.categorical, "--categorical")
    if prefixes:
        add_prefixes(sources, prefixes, others)
    features = [*dict.fromkeys(n for s in sources for n in s.names if n not in others)]
    if not features:
        raise InputError("No column is left as a feature.")
    if not options.stack:
        require_one_home(sources, set(features))
    text = [name for name in text if not prefixes or name in others]
    choices = {"decimal": options.decimal} | next((s.variables for s in sources if s.variables), {})
    layout = replace(
        layout,
        features=tuple(features),
        categorical=(*text, *(name for source in sources for name in source.categorical)),
        unused=tuple(sorted(others.difference(layout.targets))),
        prefixes=tuple(prefixes),
        open_ended=all(source.absent_is_zero for source in sources),
        choices=choices,
    )
    sources = combine(sources, layout, options, unused)
    views: Any = find_views(sources, features, options)
    data = assemble(sources, layout, notices, fitted=False)
    if views is not None and sparse.issparse(data.X):
        place = {name: j for j, name in enumerate(features)}
        views = {view: [place[name] for name in names] for view, names in views.items()}
    return replace(data, views=views)


def options_for(layout: Layout, **given: Any) -> Options:
    """The options that read new files for a model, with any that the user gives on top."""
    features = (
        [name.partition("__")[2] for name in layout.features]
        if layout.prefixes
        else layout.features
    )
    choices: dict[str, Any] = {"target": layout.targets, **layout.choices}
    choices |= {name: value for name, value in given.items() if value}
    return Options(**choices, expected=(*features, *layout.non_features))


def read_sources_as(
    sources: list[Source], layout: Layout, options: Options, *, with_targets: bool
) -> FileDataset:
    """The model's columns, found by name. Other columns are not looked at."""
    layout = replace(layout, group=None, targets=layout.targets if with_targets else ())
    spell_alike(sources, [*layout.non_features])
    if layout.prefixes and set(layout.features).isdisjoint(sources[0].names):
        add_prefixes(sources, _prefixes(sources, layout), set(layout.non_features))
    spell_alike(sources, [*layout.features, *layout.non_features])
    held = {name for source in sources for name in source.names}
    if (len(sources) == 1 or options.stack) and not held.issuperset(layout.ids):
        layout = replace(layout, ids=tuple(name for name in layout.ids if name in held))
    wanted = {*layout.features, *layout.non_features}
    if not (layout.open_ended and all(source.absent_is_zero for source in sources)):
        _require_columns(sources, layout, held)
    if not options.stack:
        require_one_home(sources, set(layout.features))
    notices = [notice for source in sources for notice in source.notices]
    sources = combine(sources, layout, options, held - wanted)
    return assemble(sources, layout, notices, fitted=True)


def _prefixes(sources: list[Source], layout: Layout) -> list[str]:
    """Files named as in training may come in any order, and others in the training order."""
    titles = titles_of(sources)
    if set(titles) <= set(layout.prefixes):
        return titles
    if len(titles) > len(layout.prefixes):
        raise InputError(f"The model reads one file for each of {listed(layout.prefixes)}.")
    free = iter(prefix for prefix in layout.prefixes if prefix not in titles)
    return [title if title in layout.prefixes else next(free) for title in titles]


def _require_columns(sources: list[Source], layout: Layout, held: set[str]) -> None:
    files = ", ".join(source.file for source in sources)
    for role, names in (
        ("feature", layout.features),
        ("task column", [layout.task] if layout.task else []),
        ("target", layout.targets),
    ):
        if absent := [name for name in names if name not in held]:
            raise InputError(f"{files}: the model's {role} {listed(absent)} is missing.")
    known = {*layout.features, *layout.unused, layout.task}
    for source in sources:
        # A matrix has no names of its own, so further columns mean that it is another matrix.
        if source.variables and not known.union(source.targets).issuperset(source.names):
            raise InputError(f"{source.file} has more features than the training data had.")

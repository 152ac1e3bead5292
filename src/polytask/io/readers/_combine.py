"""Several files as one table: more rows of the same columns, or more columns of the same rows."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import counted, listed, plural
from polytask._text import Names, loose_key, number_key, tidy
from polytask.io.readers._cells import MISSING, Text, concatenate, take, text_of
from polytask.io.readers._layout import Layout
from polytask.io.readers._libsvm import SINGLE_TARGET
from polytask.io.readers._limits import check_shape
from polytask.io.readers._locale import respell_numbers
from polytask.io.readers._source import ROW_NAMES, SourceFile
from polytask.io.readers._totals import check_totals
from polytask.io.readers._values import is_numeric, require_ids

_ADVICE = (
    "Give `stack=True` if the files hold further rows, or `transpose` for a file that has its "
    "samples in columns."
)


def combine(
    sources: list[SourceFile], layout: Layout, stack: bool, notices: list[str], *, strict: bool
) -> list[SourceFile]:
    """Sources that have the layout's columns alone, and the same rows in one order.

    If `strict`, a row of totals is refused even where no word marks it.
    """
    spelt = {*layout.ids, layout.task, layout.group, *layout.categorical}
    wanted = {*layout.features, *layout.non_features}
    for source in sources:
        source.make_dense({*layout.non_features, *layout.categorical})
        spelt |= source.categorical
        measured = [name for name in source.columns if name in wanted and name not in spelt]
        respell_numbers(source, measured)
        check_totals(source, measured, layout.categorical, unmarked=strict)
        source.columns = {name: cells for name, cells in source.columns.items() if name in wanted}
    if len(sources) == 1:
        return sources
    if stack:
        return [_stacked(sources, wanted)]
    # Row numbers are no proof that two rows belong together; names are.
    by_name = all(isinstance(source.columns.get(ROW_NAMES), Text) for source in sources)
    if layout.ids and (by_name or layout.ids != (ROW_NAMES,)):
        sources = _by_id(sources, layout, notices)
    else:
        sources = _by_position(sources)
        notices.append("The files' rows are paired by position, since no `id` joins them.")
    for name in layout.non_features:
        _merge([source for source in sources if name in source.columns], name)
    return sources


def spell_alike(sources: list[SourceFile], names: list[str]) -> None:
    """Give these columns one spelling in all files."""
    for source in sources:
        index = Names(source.names)
        exact = set(names).intersection(index.names)
        found = {index.find(name): name for name in names if name not in exact}
        source.rename({old: new for old, new in found.items() if old and old not in exact})


def _alike(columns: list[Text]) -> list[Text]:
    """One spelling for each value in all files: 007 is 7, unless one file has both."""
    if all(is_numeric(cells.values) for cells in columns):
        first: dict[str, str] = {}

        def spell(value: str) -> str:
            return "" if value in MISSING else first.setdefault(number_key(value), value)

        known = [[value for value in cells.values if value not in MISSING] for cells in columns]
        if all(len({*map(spell, values)}) == len(values) for values in known):
            return [cells.respelt(spell) for cells in columns]
    return [cells.respelt(tidy) for cells in columns]


def _stacked(sources: list[SourceFile], wanted: set[str]) -> SourceFile:
    held = [wanted.intersection(source.names) for source in sources]
    everything = set().union(*held)
    if not all(source.absent_is_zero for source in sources):
        for source, own in zip(sources, held, strict=True):
            if absent := sorted(everything - own):
                raise InputError(
                    f"Stacked files must be alike, but {source.file} lacks {listed(absent)}."
                )
    elif len({SINGLE_TARGET in source.targets for source in sources}) > 1:
        raise InputError("Only some of the stacked files have one label in every row.")
    n_rows = [len(source.lines) for source in sources]
    dense = dict.fromkeys(name for source in sources for name in source.columns)
    check_shape(sum(n_rows), len(dense), dense=True)
    for source in sources:
        source.make_dense(dense)
    columns = {
        name: concatenate([s.columns.get(name, np.zeros(len(s.lines))) for s in sources])
        for name in dense
    }
    matrix_names = [*dict.fromkeys(n for s in sources for n in s.matrix_names if n in wanted)]
    blocks = [source.sparse_columns(matrix_names) for source in sources if matrix_names]
    return replace(
        sources[0],
        columns=columns,
        matrix=sparse.vstack(blocks, format="csr") if blocks else None,
        matrix_names=matrix_names,
        lines=np.concatenate([source.lines for source in sources]),
        files=np.repeat(np.array([source.file for source in sources], dtype=object), n_rows),
        categorical={name for source in sources for name in source.categorical},
    )


def _by_position(sources: list[SourceFile]) -> list[SourceFile]:
    n_rows, paired = max(len(source.lines) for source in sources), []
    for source in sources:
        rows = np.arange(len(source.lines))
        if len(rows) < n_rows and source.blank_lines is not None:
            lines = np.union1d(source.lines, source.blank_lines)[:n_rows]
            if source.lines[-1] <= lines[-1]:
                rows = np.full(len(lines), -1)
                rows[np.searchsorted(lines, source.lines)] = np.arange(len(source.lines))
        if len(rows) < n_rows:
            sizes = ", ".join(f"{s.file} has {len(s.lines):,}" for s in sources)
            raise InputError(
                f"The files are read as views of the same rows, but their row counts differ: "
                f"{sizes}. Join them with `id`. {_ADVICE}"
            )
        paired.append(source.take(rows))
    return paired


def _by_id(sources: list[SourceFile], layout: Layout, notices: list[str]) -> list[SourceFile]:
    """Every sample that has features and any task and group, in the order of the files."""
    rows = _rows_by_id(sources, layout.ids)
    samples = dict.fromkeys(key for own in rows for key in own)
    needs = {"features": set(layout.features)}
    needs |= {repr(name): {name} for name in (layout.task, layout.group) if name}
    for need, names in needs.items():
        holders = [
            own for s, own in zip(sources, rows, strict=True) if not names.isdisjoint(s.names)
        ]
        held = set().union(*holders)
        if lost := [key for key in samples if key not in held]:
            samples = dict.fromkeys(key for key in samples if key in held)
            notices.append(
                f"No file gives {need} for {counted(len(lost), 'sample')} ({listed(lost, 5)}), "
                f"which {plural(len(lost), 'is', 'are')} left out."
            )
        if not samples:
            raise InputError(f"No sample has both features and {need}.")
    for source, own in zip(sources, rows, strict=True):
        if lacking := [key for key in samples if key not in own]:
            notices.append(
                f"{source.file} lacks {len(lacking):,} of the {counted(len(samples), 'sample')} "
                f"({listed(lacking, 5)}). Its columns are empty there."
            )
    return [
        source.take(np.array([own.get(key, -1) for key in samples]))
        for source, own in zip(sources, rows, strict=True)
    ]


def _rows_by_id(sources: list[SourceFile], ids: tuple[str, ...]) -> list[dict[Any, int]]:
    for source in sources:
        if absent := [name for name in ids if name not in source.columns]:
            raise InputError(
                f"{source.file} lacks the id column {listed(absent)}. Give the column one name in "
                "all files or, if this one has its samples in columns, name it with `transpose`."
            )
    by_column = [_alike([require_ids(source, name, "id") for source in sources]) for name in ids]
    for columns in by_column:
        _check_spelling(columns, sources)
    keys = [
        list(parts[0].map() if len(ids) == 1 else zip(*(p.map() for p in parts), strict=True))
        for parts in zip(*by_column, strict=True)
    ]
    n_files = Counter(key for own in keys for key in dict.fromkeys(own))
    for source, own in zip(sources, keys, strict=True):
        if repeated := [key for key, count in Counter(own).items() if count > 1]:
            raise InputError(
                f"{source.file} repeats the ids {listed(repeated)}. Views are joined on ids that "
                "differ in every row. Give `stack=True` if the files hold further rows."
            )
        if all(n_files[key] == 1 for key in own):
            raise InputError(f"{source.file} shares none of its ids ({listed(own, 3)}). {_ADVICE}")
    return [{key: row for row, key in enumerate(own)} for own in keys]


def _check_spelling(columns: list[Text], sources: list[SourceFile]) -> None:
    """S1 in one file and s1 in another would be two samples, each of which lacks a view."""
    held = [set(cells.values) for cells in columns]
    shared = set.intersection(*held)
    first: dict[str, tuple[str, SourceFile]] = {}
    for cells, source in zip(columns, sources, strict=True):
        for value in (value for value in cells.values if value not in shared):
            other, home = first.setdefault(loose_key(value), (value, source))
            if other != value and not any({value, other} <= own for own in held):
                raise InputError(
                    f"{source.where(cells.first_row(value))} has the id {value!r}, where "
                    f"{home.file} has {other!r}. Spell them alike."
                )


def _merge(holders: list[SourceFile], name: str) -> None:
    """Files that share a column must agree on it. The first gets the values that it lacks."""
    if len(holders) < 2:
        return
    columns = [source.columns[name] for source in holders]
    alike = _alike([*map(text_of, columns)])
    values = np.array([cells.map() for cells in alike])
    known = values != ""
    giver, rows = known.argmax(axis=0), np.arange(values.shape[1])
    for other, row in np.argwhere(known & (values != values[giver, rows]))[:1]:
        raise InputError(
            f"{name!r} is {values[giver[row], row]!r} in {holders[giver[row]].where(row)}, but "
            f"{values[other, row]!r} in {holders[other].where(row)}. Views must be of the same "
            f"rows: join them with `id`, or leave the column out with `drop`. {_ADVICE}"
        )
    if giver.any():
        merged = concatenate([*alike] if isinstance(columns[0], Text) else columns)
        holders[0].columns[name] = take(merged, giver * len(rows) + rows)

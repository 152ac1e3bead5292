"""Several files as one table: more rows of the same columns, or more columns of the same rows."""

import re
from collections import Counter
from dataclasses import replace
from itertools import combinations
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
from polytask.io.readers._source import ROW_NAMES, SourceFile, repeated_in
from polytask.io.readers._values import is_numeric, require_ids

_ADVICE = (
    "Give `stack=True` if the files hold further rows, or `transpose` for a file that has its "
    "samples in columns."
)


def combine(
    sources: list[SourceFile], layout: Layout, stack: bool, notices: list[str], *, fitted: bool
) -> list[SourceFile]:
    """Sources that have the layout's columns alone, and the same rows in one order."""
    wanted = {*layout.features, *layout.non_features}
    upper = {} if stack else _upper_levels(sources, layout, fitted)
    lower = [source for source in sources if source not in upper]
    # Row numbers are no proof that two rows belong together; names are.
    by_name = all(isinstance(source.columns.get(ROW_NAMES), Text) for source in lower)
    by_id = layout.ids and (by_name or layout.ids != (ROW_NAMES,))
    if not (stack or by_id):
        _check_order(lower, wanted)
    for source in sources:
        source.columns = {name: cells for name, cells in source.columns.items() if name in wanted}
    if len(sources) == 1:
        return sources
    if stack:
        return [_stacked(sources, wanted)]
    if len(lower) > 1 and by_id:
        lower = _by_id(lower, layout, notices)
    elif len(lower) > 1:
        lower = _by_position(lower)
        notices.append("The files' rows are paired by position, since no `id` joins them.")
    for source, key in upper.items():
        lower.append(_by_level(source, next(s for s in lower if key in s.columns), key, notices))
    for name in layout.non_features:
        _merge([source for source in lower if name in source.columns], name)
    return lower


def _upper_levels(sources: list[SourceFile], layout: Layout, fitted: bool) -> dict[SourceFile, str]:
    """The files with one row for each school or patient, each with the column that says which."""
    upper: dict[SourceFile, str] = {}
    for key in layout.levels:
        holders = [s for s in sources if key in s.columns and s not in upper]
        once = [s for s in holders if len(text_of(s.columns[key]).values) == len(s.lines)]
        if once == holders:  # Which is so of new rows, if no two share a school.
            once.sort(key=lambda source: len(source.lines))
            once = once[1:] if fitted and key not in layout.ids else []
        ids = set(layout.ids) - {key, ROW_NAMES}
        upper |= {source: key for source in once if not ids or not ids.issubset(source.columns)}
    # Patients come before sites, since it may be the patients' table that names their sites.
    return dict(sorted(upper.items(), key=lambda item: -len(item[0].lines)))


def _by_level(source: SourceFile, lower: SourceFile, key: str, notices: list[str]) -> SourceFile:
    own, wanted = _alike([require_ids(source, key, "id"), text_of(lower.columns[key])])
    _check_spelling([own, wanted], [source, lower])
    row_of = {value: row for row, value in enumerate(own.map())}
    if lacking := [value for value in wanted.values if value not in row_of]:
        if len(lacking) == len(wanted.values):
            raise InputError(f"{source.file} shares no {key!r} with {lower.file}.")
        notices.append(f"{source.file} lacks {listed(lacking, 5)}. Its columns are empty there.")
    if ROW_NAMES in lower.columns:
        source.columns.pop(ROW_NAMES, None)
    return source.take(wanted.map(lambda value: row_of.get(value, -1), int))


def _check_order(sources: list[SourceFile], wanted: set[str]) -> None:
    """Ids that the user has left out still show that rows must not be paired by position."""
    for one, other in combinations(sources, 2):
        for name in sorted(one.columns.keys() & other.columns.keys() - wanted - {ROW_NAMES}):
            first, second = (text_of(source.columns[name]).values for source in (one, other))
            are_ids = len(first) == len(second) == len(one.lines) < 2 * len({*first} & {*second})
            if are_ids and first != second:
                raise InputError(
                    f"{one.file} and {other.file} have {name!r} in different orders, so their rows "
                    "cannot be paired by position. Join them with `id`."
                )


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
    needs |= {repr(name): {name} for name in layout.levels}
    for need, names in needs.items():
        holders = [
            own for s, own in zip(sources, rows, strict=True) if not names.isdisjoint(s.names)
        ]
        held = set().union(*holders)
        if holders and (lost := [key for key in samples if key not in held]):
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
        if repeated := repeated_in(own):
            raise InputError(
                f"{source.file} repeats the ids {listed(repeated)}. If it is a long table, with a "
                "row for each sample and feature, make it wide, with a column for each feature. "
                "If its rows are visits or replicates, name the column with `group` and not `id`. "
                "Give `stack=True` if the files hold further rows."
            )
        if all(n_files[key] == 1 for key in own):
            raise InputError(f"{source.file} shares none of its ids ({listed(own, 3)}). {_ADVICE}")
        alone = [key for key in own if source.unit == "column" and not re.search(r"\d", str(key))]
        if 0 < 2 * len(alone) < len(own) and all(n_files[key] == 1 for key in alone):
            raise InputError(
                f"{source.file}: {listed(alone)} is named unlike the samples, and no other file "
                "has it. If it describes the features, name it with `drop`."
            )
    return [{key: row for row, key in enumerate(own)} for own in keys]


def _check_spelling(columns: list[Text], sources: list[SourceFile]) -> None:
    """S1 in one file and s1 in another would be two samples, each of which lacks a view."""
    held = [set(cells.values) for cells in columns]
    shared = set.intersection(*held)
    first: dict[str, tuple[str, SourceFile]] = {}
    for cells, source in zip(columns, sources, strict=True):
        for value in (value for value in cells.values if value not in shared):
            # In a header, R turns T-01 into T.01, and 01 into X01.
            key = re.sub(r"\W", ".", loose_key(re.sub(r"^X(?=\d)", "", value)))
            other, home = first.setdefault(key, (value, source))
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

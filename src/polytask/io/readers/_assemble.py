"""From files whose columns have roles to a `Dataset`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from polytask._data.containers import as_frame
from polytask._data.dataset import Dataset
from polytask.io.readers import _guesses, _values
from polytask.io.readers._cells import MISSING_WORDS, Cells, Text, text_of
from polytask.io.readers._clean import columns_without_codes
from polytask.io.readers._layout import Layout
from polytask.io.readers._limits import check_shape
from polytask.io.readers._source import ROW_NAMES, SourceFile

_WIDE = 100  # Among more features, some skewed one will have 99 as its largest value.
_FEWEST = 5  # Ids that are enough for folds.
_ADVICE = " Otherwise correct the cell, or name the column with `categorical` or `drop`."


@dataclass(frozen=True, eq=False, kw_only=True)
class FileDataset(Dataset):
    """A `Dataset`, with what only its files could say.

    Attributes
    ----------
    feature_names : tuple of str
        The columns of `X` but for any groupings and the task column, which come last.
    notices : tuple of str
        What a user should know about how the files were read.
    layout : Layout
        The columns' roles, with which `read_like` reads further files.
    keys : frame
        The id, task and grouping columns as typed, for writing beside predictions.
    """

    feature_names: tuple[str, ...]
    notices: tuple[str, ...]
    layout: Layout
    keys: pd.DataFrame


def assemble(
    sources: list[SourceFile],
    layout: Layout,
    notices: list[str],
    *,
    fitted: bool,
    empty: Collection[str] = (),
) -> FileDataset:
    """If `fitted`, the layout is a model's and says which columns are text; else the cells do.

    The `empty` features are those of a view with no file.
    """
    home = {name: source for source in reversed(sources) for name in source.columns}
    n_rows, text, literal = len(sources[0].lines), {*layout.categorical}, {*layout.literal}
    check_shape(n_rows, max(len(layout.targets), len(empty)), dense=True)
    found_text, found_na = [], []
    # A layout that knows no codes for missing values has a dot as a category, and takes any nines.
    codes, dates = layout.choices.get("missing"), set(layout.dates)
    uncoded = {*home} if codes is None else columns_without_codes(codes, [*home])

    def column(name: str, *, is_target: bool) -> Cells:
        source = home[name]
        if name in dates:
            return text_of(source.columns[name]).map(str, "M8[us]")
        guess = not fitted and name not in text
        if name in text or (
            guess and _values.holds_words(source.columns[name], is_target=is_target)
        ):
            keeps_na = name in literal and (fitted or not _values.holds_codes(source.columns[name]))
            kept = MISSING_WORDS if keeps_na else {"."} if codes is None else set()
            cells = _values.categories(source, name, kept, notices)
            if guess:
                cells = _guesses.one_spelling(cells, source, name)
            if guess and not is_target:
                _guesses.check_categories(cells, source, name, notices)
            found_text.append(name)
            found_na.extend([name] * (not MISSING_WORDS.isdisjoint(cells.values)))
            return cells
        values = _values.numbers(source, name, _ADVICE * guess)
        if name not in uncoded:
            _guesses.check_nines(values, source, name, wide=len(layout.features) > _WIDE)
        return _values.as_target(values, source.columns[name]) if is_target else values

    def ids(name: str, role: str) -> Cells:
        if name in layout.nested:
            parts = (text_of(ids(part, role)).map() for part in layout.nested[name])
            found_text.append(name)
            return text_of(map("/".join, zip(*parts, strict=True)))
        source = home[name]
        cells = _values.require_ids(source, name, role, name in text)
        if not fitted and name not in text:
            # Several files were joined on these as they are spelt.
            cells = _guesses.one_spelling(cells, source, name, may_merge=len(sources) == 1)
        if fitted and name in text:  # The model may have kept two spellings apart.
            return cells
        values = _values.identifiers(cells, name, name in text, [] if fitted else notices)
        found_text.extend([name] * isinstance(values, Text))
        return values

    last = [*layout.groupings, *filter(None, [layout.task])]
    targets = {  # A LIBSVM file need not mention every label.
        name: column(name, is_target=True) if name in home else np.zeros(n_rows, int)
        for name in layout.targets
    }
    dense = {name: column(name, is_target=False) for name in layout.features if name in home}
    dense |= {name: np.full(n_rows, None if name in text else np.nan) for name in empty}
    dense |= {name: np.full(n_rows, "NaT", "M8[us]") for name in dates.intersection(empty)}
    dense |= {name: ids(name, "task") for name in last}
    groups = ids(layout.group, "group") if layout.group else None
    groups = groups.map() if isinstance(groups, Text) else groups
    names = [*layout.features, *last]
    typed = {n: home[n].columns[n] if n in home else dense[n] for n in (*layout.ids, *last)}
    keys = pd.DataFrame({n: _as_typed(c, n) for n, c in typed.items()}, range(n_rows), copy=False)
    for source in sources:
        source.columns.clear()  # Frees the cells before the frame copies their values.
    X, y = _features(sources, names, dense), _frame(targets)
    if not fitted:
        layout = replace(layout, categorical=(*dict.fromkeys(found_text),), literal=(*found_na,))
    return FileDataset(
        X=X,
        y=y if len(targets) > 1 else y.iloc[:, 0] if targets else None,
        task_column=layout.task and (len(names) - 1 if sparse.issparse(X) else layout.task),
        groups=groups if fitted else _held_together(groups, keys, layout, notices),
        ids=keys[[*layout.ids]] if layout.ids else None,
        feature_names=layout.features,
        notices=tuple(notices),
        layout=layout,
        keys=keys,
    )


def _as_typed(cells: Cells, name: str) -> Any:
    if name == ROW_NAMES and not isinstance(cells, Text):
        return cells  # Row numbers, which would take much memory as text.
    return text_of(cells).for_frame(empty="")


def _frame(columns: dict[str, Cells]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: c.for_frame() if isinstance(c, Text) else c for name, c in columns.items()}
    )


def _features(sources: list[SourceFile], names: list[str], dense: dict[str, Cells]) -> Any:
    """A frame, or CSR if any file is sparse, or a frame with sparse columns beside text."""
    if len(dense) == len(names):
        return _frame({name: dense[name] for name in names})
    order = [name for name in names if name not in dense]
    # A column is zero in every file but its own.
    blocks = [sum(source.sparse_columns(order) for source in sources)]
    numeric = [c for c in dense.values() if not isinstance(c, Text) and c.dtype.kind not in "OM"]
    if len(numeric) < len(dense):
        return pd.concat([as_frame(blocks[0], order), _frame(dense)], axis=1)[names]
    blocks += [sparse.csr_array(np.column_stack(numeric))] if numeric else []
    position = {name: j for j, name in enumerate([*order, *dense])}
    matrix = sparse.hstack(blocks, format="csr", dtype=float)[:, [position[name] for name in names]]
    matrix.sort_indices()
    # scikit-learn's solvers take only 32-bit indices, and the limits keep ours within them.
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix


def _held_together(groups: Any, keys: pd.DataFrame, layout: Layout, notices: list[str]) -> Any:
    """`groups`, or new ones where an id repeats: its rows are those of one person or sample."""
    names = [name for name in layout.ids if name != ROW_NAMES]
    # If the task column is the id, a model is still to be tested on further rows of each task.
    if not set(names) - {layout.task}:
        return groups
    n_rows, named = len(keys), (keys[names] != "").any(axis=1).to_numpy()
    ids = keys.groupby(names, sort=False).ngroup().to_numpy()
    ids = pd.factorize(np.where(named, ids, n_rows + np.arange(n_rows)))[0]
    n_ids = ids.max() + 1
    if n_ids == n_rows:
        return groups
    if layout.task and n_ids == keys[layout.task].nunique() == len(keys.drop_duplicates()):
        return groups  # The id is another name for the task.
    if layout.task and n_ids < _FEWEST and not keys.duplicated().any():
        return groups  # It numbers each task's few rows, such as a patient's visits.
    notices.append(f"Rows with the same {' and '.join(map(repr, names))} are held out together.")
    if groups is None:
        return ids
    others = n_ids + pd.factorize(groups)[0]
    links = sparse.coo_array((np.ones(n_rows), (ids, others)), shape=(others.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][ids]

"""From files whose columns have roles to a `Dataset`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polytask._data.dataset import Dataset
from polytask.io.readers import _guesses, _values
from polytask.io.readers._cells import MISSING_WORDS, Cells, Text, text_of
from polytask.io.readers._layout import Layout
from polytask.io.readers._limits import check_shape
from polytask.io.readers._source import ROW_NAMES, SourceFile
from polytask.preprocessing._frames import sparse_frame

_ADVICE = " Correct or empty the cell, or name the column with `categorical` or `drop`."


@dataclass(frozen=True, eq=False, kw_only=True)
class FileDataset(Dataset):
    """A `Dataset`, with what only its files could say.

    Attributes
    ----------
    feature_names : tuple of str
        The columns of `X` but for the task column, which comes last. A sparse `X` has no others.
    notices : tuple of str
        What a user should know about how the files were read.
    layout : Layout
        The columns' roles, with which `read_like` reads further files.
    keys : frame
        The id and task columns as typed, for writing beside predictions.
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
    vouched: Collection[str] = (),
    empty: Collection[str] = (),
) -> FileDataset:
    """If `fitted`, the layout is a model's and says which columns are text; else the cells do.

    The user has `vouched` for some features. The `empty` ones are those of a view with no file.
    """
    home = {name: source for source in reversed(sources) for name in source.columns}
    n_rows, text, literal = len(sources[0].lines), {*layout.categorical}, {*layout.literal}
    check_shape(n_rows, max(len(layout.targets), len(empty)), dense=True)
    found_text, found_literal = [], []

    def column(name: str, *, is_target: bool) -> Cells:
        source = home[name]
        guess = not fitted and name not in text
        if name in text or (
            guess and _values.holds_words(source.columns[name], is_target=is_target)
        ):
            keeps_na = name in literal and (fitted or not _values.holds_codes(source.columns[name]))
            cells = _values.categories(source, name, keeps_na, notices)
            if guess:
                _guesses.check_spelling(cells, source, name)
            if guess and not is_target:
                _guesses.check_categories(cells, source, name, notices)
            found_text.append(name)
            found_literal.extend([name] * (not MISSING_WORDS.isdisjoint(cells.values)))
            return cells
        if is_target:
            return _values.numeric_target(source, name, _ADVICE * guess)
        values = _values.numbers(source, name, _ADVICE * guess)
        if guess and name not in vouched:
            _guesses.check_numeric_ids(values, source, name, notices)
        return values

    def ids(name: str, role: str) -> Cells:
        source = home[name]
        cells = _values.require_ids(source, name, role, name in text)
        if not fitted and name not in text and role == "task":
            _guesses.check_spelling(cells, source, name)
        if fitted and name in text:  # The model may have kept two spellings apart.
            return cells
        values = _values.identifiers(cells, name, name in text, [] if fitted else notices)
        found_text.extend([name] * (role == "task" and isinstance(values, Text)))
        return values

    keys = {name: _as_typed(home[name], name) for name in (*layout.ids, layout.task) if name}
    targets = {  # A LIBSVM file need not mention every label.
        name: column(name, is_target=True) if name in home else np.zeros(n_rows, int)
        for name in layout.targets
    }
    dense = {name: column(name, is_target=False) for name in layout.features if name in home}
    dense |= {name: np.full(n_rows, None if name in text else np.nan) for name in empty}
    if layout.task is not None:
        dense[layout.task] = ids(layout.task, "task")
    groups = ids(layout.group, "group") if layout.group else None
    names = [*layout.features, *filter(None, [layout.task])]
    for source in sources:
        source.columns.clear()  # Frees the cells before the frame copies their values.
    X, y = _features(sources, names, dense), _frame(targets)
    if not fitted:
        layout = replace(layout, categorical=tuple(found_text), literal=tuple(found_literal))
    return FileDataset(
        X=X,
        y=y if len(targets) > 1 else y.iloc[:, 0] if targets else None,
        task_column=layout.task and (len(names) - 1 if sparse.issparse(X) else layout.task),
        groups=groups.map() if isinstance(groups, Text) else groups,
        ids=pd.DataFrame({name: keys[name] for name in layout.ids}) if layout.ids else None,
        feature_names=layout.features,
        notices=tuple(notices),
        layout=layout,
        keys=pd.DataFrame(keys, index=range(n_rows), copy=False),
    )


def _as_typed(source: SourceFile, name: str) -> Any:
    cells = source.columns[name]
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
    left = dict.fromkeys(name for name in names if name not in dense)
    blocks, order = [], []
    for source in (source for source in sources if source.matrix is not None):
        own = [name for name in source.matrix_names if name in left]
        blocks.append(source.sparse_columns(own))
        order += own
    absent = left.keys() - set(order)
    blocks.append(sparse.csr_array((len(sources[0].lines), len(absent))))
    order += absent
    numeric = [c for c in dense.values() if not isinstance(c, Text) and c.dtype != object]
    if len(numeric) < len(dense):
        frame = sparse_frame(sparse.hstack(blocks), order)
        return pd.concat([frame, _frame(dense)], axis=1)[names]
    blocks += [sparse.csr_array(np.column_stack(numeric))] if numeric else []
    position = {name: j for j, name in enumerate([*order, *dense])}
    matrix = sparse.hstack(blocks, format="csr", dtype=float)[:, [position[name] for name in names]]
    matrix.sort_indices()
    # scikit-learn's solvers take only 32-bit indices, and the limits keep ours within them.
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix

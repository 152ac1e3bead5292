"""From files whose columns have roles to a `Dataset`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polytask._dataset import Dataset
from polytask._errors import InputError
from polytask._typing import Array
from polytask.io import _values
from polytask.io._combine import aligned, comparable, filled_rows, stacked
from polytask.io._layout import Layout
from polytask.io._limits import check_shape
from polytask.io._locale import respell_numbers
from polytask.io._source import Options, Source, as_text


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

    @property
    def _layout(self) -> Layout:
        return self.layout

    @property
    def _as_typed(self) -> dict[str, Array]:
        return {name: column.to_numpy() for name, column in self.keys.items()}


def combine(
    sources: list[Source], layout: Layout, options: Options, unused: set[str]
) -> list[Source]:
    """Sources that all have the same rows, in one order, with numbers spelt plainly."""
    verbatim = {layout.task, layout.group, *layout.ids, *layout.categorical, *unused}
    for source in sources:
        _values.refuse_totals(source)
        source.make_dense({*layout.non_features, *layout.categorical})
        measured = [n for n in source.columns if n not in verbatim and n not in source.categorical]
        respell_numbers(source, measured, options.decimal)
    if options.stack and len(sources) > 1:
        return [stacked([source.take(filled_rows(source)) for source in sources], unused)]
    sources = aligned(sources, list(layout.ids))
    if not len(sources[0].lines):
        raise InputError(f"{sources[0].file}: There are no rows of data.")
    for name in set(layout.non_features).difference(layout.ids) if len(sources) > 1 else ():
        _require_agreement([s for s in sources if name in s.columns], name)
    return sources


def _require_agreement(holders: list[Source], name: str) -> None:
    columns = comparable(holders, name) if len(holders) > 1 else []
    for source, values in zip(holders[1:], columns[1:], strict=True):
        if values != columns[0]:
            row = int(np.argmax(np.array(values) != np.array(columns[0])))
            raise InputError(
                f"{name!r} is {columns[0][row]!r} in {holders[0].where(row)}, but {values[row]!r} "
                f"in {source.where(row)}. Views must be of the same rows; see --id and --stack."
            )


def assemble(
    sources: list[Source], layout: Layout, notices: list[str], *, fitted: bool
) -> FileDataset:
    """If `fitted`, the layout is a model's and says which columns are text; else the cells do."""
    home = {name: source for source in reversed(sources) for name in source.names}
    text = set(layout.categorical)
    dense = {}
    for name in layout.features:
        if name in text:
            dense[name] = _values.categories(home[name], name)
        elif name in home and name in home[name].columns:
            source = home[name]
            dense[name] = (
                _values.numbers(source, name) if fitted else _values.feature(source, name, notices)
            )
    if layout.task is not None:
        dense[layout.task] = _values.identifiers(home[layout.task], layout.task, "task")
        if not fitted and layout.task not in text:
            _values.require_one_spelling(dense[layout.task], home[layout.task], layout.task)
    names = [*layout.features, *filter(None, [layout.task])]
    X = _features(sources, names, dense)
    check_shape(X.shape[0], len(layout.targets), dense=True)
    targets = {
        name: _values.target(home[name], name, name in text)
        if name in home
        else np.zeros(X.shape[0], int)
        for name in layout.targets
    }
    y = pd.DataFrame(targets)
    is_text = [
        name for name, values in (dense | targets).items() if name in text or _holds_text(values)
    ]
    as_typed = {n: as_text(home[n].column(n)) for n in (*layout.ids, layout.task) if n is not None}
    return FileDataset(
        X=X,
        y=y if len(targets) > 1 else y.iloc[:, 0] if targets else None,
        task_column=layout.task and (len(names) - 1 if sparse.issparse(X) else layout.task),
        groups=_values.identifiers(home[layout.group], layout.group, "group")
        if layout.group
        else None,
        ids=pd.DataFrame({n: as_typed[n].astype(object) for n in layout.ids})
        if layout.ids
        else None,
        feature_names=layout.features,
        notices=tuple(notices),
        layout=replace(layout, categorical=tuple(n for n in is_text if n != layout.task)),
        keys=pd.DataFrame({name: cells.astype(object) for name, cells in as_typed.items()}),
    )


def _holds_text(values: Array) -> bool:
    return values.dtype == object and any(isinstance(value, str) for value in values)


def _features(sources: list[Source], names: list[str], dense: dict[str, Array]) -> Any:
    """A frame, or CSR if any file is sparse, or a frame with sparse columns beside text."""
    if len(dense) == len(names):
        return pd.DataFrame({name: dense[name] for name in names})
    left = dict.fromkeys(name for name in names if name not in dense)
    blocks, order = [], []
    for source in sources:
        own = [name for name in source.matrix_names if name in left]
        if source.matrix is not None:
            blocks.append(source.sparse_columns(own))
            order += own
    absent = left.keys() - set(order)
    blocks.append(sparse.csr_array((len(sources[0].lines), len(absent))))
    order += absent
    if any(values.dtype == object for values in dense.values()):
        frame = sparse_frame(sparse.hstack(blocks), order)
        return pd.concat([frame, pd.DataFrame(dense)], axis=1)[names]
    blocks += [sparse.csr_array(np.column_stack(list(dense.values())))] if dense else []
    position = {name: j for j, name in enumerate([*order, *dense])}
    matrix = sparse.hstack(blocks, format="csr", dtype=float)[:, [position[name] for name in names]]
    matrix.sort_indices()
    return matrix


def sparse_frame(matrix: Any, names: list[str]) -> pd.DataFrame:
    """Columns whose fill value is 0; pandas' conversion of a whole matrix may make it NaN."""
    by_column = sparse.csc_array(matrix)
    return pd.DataFrame(
        {
            name: pd.arrays.SparseArray.from_spmatrix(by_column[:, j : j + 1])
            for j, name in enumerate(names)
        }
    )

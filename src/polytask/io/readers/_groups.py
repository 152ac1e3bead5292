"""Which rows must stay on one side of every split."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from polytask.io.readers._layout import Layout
from polytask.io.readers._source import ROW_NAMES

_FEWEST = 5  # Ids that are enough for folds.


def held_together(groups: Any, keys: pd.DataFrame, layout: Layout, notices: list[str]) -> Any:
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

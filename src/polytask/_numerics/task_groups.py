"""What tasks have in common within a group, such as the sites of one target.

`group_of` numbers each task's group from 0. None puts all tasks in one.
"""

import numpy as np

from polytask._typing import Array


def membership(group_of: Array) -> Array:
    """T x k: whether each task is in each group."""
    return group_of[:, None] == np.arange(group_of.max() + 1)


def group_means(values: Array, group_of: Array | None) -> Array:
    """k x d, from a row for each task. A group without a task has zeros."""
    if group_of is None:
        return values.mean(axis=0, keepdims=True)
    members = membership(group_of).astype(values.dtype)
    return (members / np.maximum(members.sum(axis=0), 1)).T @ values


def per_task(by_group: Array, group_of: Array | None) -> Array:
    """Each task's group's row, ready to broadcast."""
    return by_group if group_of is None else by_group[group_of]


def group_sizes(n_tasks: int, group_of: Array | None) -> Array:
    """k x 1"""
    return np.array([[n_tasks]]) if group_of is None else np.bincount(group_of)[:, None]

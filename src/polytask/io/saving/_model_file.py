"""A model as one ZIP file of JSON and NumPy arrays."""

import json
import math
import os
import zipfile
from functools import cache
from importlib.metadata import version
from typing import Any, BinaryIO

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator
from polytask._parameters import check_flag
from polytask._typing import Array
from polytask.io._files import replacing
from polytask.io.saving._classes import name_of
from polytask.io.saving._tree import ARRAY_KINDS, from_tree, to_tree

FORMAT, VERSION = "polytask model", 3
_INDEX = "model.json"
_SLACK_BYTES = 2**24  # Members are stored as they are, but a small file may have been zipped anew.


def save(model: Any, path: str | os.PathLike[str], *, keep_data: bool = False) -> None:
    """Write a fitted model, pipeline or transformer, or a `Summary`, whole or not at all.

    The file holds arrays and JSON, and no code. Every later release opens it.

    Parameters
    ----------
    model : estimator, search, transformer, Pipeline or Summary
        A pipeline may hold polytask's own steps, `StandardScaler` and `TfidfTransformer`. Any
        other class, such as a subclass or a penalty of your own, is refused with a `TypeError`.
    path : str or path
        An earlier file there is replaced once the new one is complete.
    keep_data : bool, default=False
        Also keep what comes close to the training rows, such as scores by row and sums by task.
        Then the loaded model is the same bit for bit, and the file is as sensitive as the data.
    """
    check_flag("keep_data", keep_data)
    arrays: list[Array] = []
    tree = to_tree(model, arrays, keep_data)
    _require_usable(model)
    index = {"format": FORMAT, "version": VERSION, "writer": version("polytask"), "model": tree}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index, allow_nan=False))
        for position, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{position}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Open what `save` or the `polytask fit` command wrote. Nothing in the file is run.

    Parameters
    ----------
    path : str or path
        A file from this release or an earlier one. A damaged or newer one gives a `ValueError`.
    """
    with open(path, "rb") as stream:
        try:
            return _read(stream)
        except _NewerFormatError as error:
            raise InputError(f"{path} {error}") from None
        except Exception as error:  # Damage can surface as any exception of the ZIP or JSON reader.
            raise InputError(f"{path} is not a polytask model, or is damaged: {error}.") from error


class _NewerFormatError(Exception):
    pass


def _read(stream: BinaryIO) -> Any:
    archive = zipfile.ZipFile(stream)
    claimed = sum(member.file_size for member in archive.infolist())
    if claimed > os.fstat(stream.fileno()).st_size + _SLACK_BYTES:
        raise ValueError(f"it claims to hold {claimed:,} bytes, more than its size")
    index = json.loads(archive.read(_INDEX))
    if index["format"] != FORMAT or index["version"] < 1:
        raise ValueError("it is of another format")
    if index["version"] > VERSION:
        raise _NewerFormatError(
            f"has format version {index['version']}, newer than the {VERSION} that this release "
            "reads. Upgrade polytask."
        )
    array_at = cache(lambda position: _array(archive, f"{position}.npy"))
    model = from_tree(index["model"], array_at, index["version"])
    _require_usable(model)
    return model


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        size = archive.getinfo(name).file_size - member.tell()
    plain = dtype.kind in ARRAY_KINDS and dtype.itemsize > 0
    if not plain or math.prod(shape) * dtype.itemsize != size:
        raise ValueError(f"the header of {name} does not match its content")
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _require_usable(model: Any) -> None:
    """A summary, a fitted transformer, or a fitted model whose parts agree in size."""
    if name_of(type(model)) == "Summary":
        return
    if not hasattr(model, "fit"):
        raise TypeError(f"A {type(model).__name__} is not a fitted model or a Summary")
    estimator = final_estimator(model)
    if not hasattr(estimator, "predict"):
        check_is_fitted(estimator)
        return
    check_is_fitted(estimator, "tasks_")
    shape = len(estimator.tasks_), len(estimator.feature_names_)
    if hasattr(estimator, "coef_") and (estimator.coef_.shape, len(estimator.intercept_)) != (
        shape,
        shape[0],
    ):
        raise NotFittedError("the coefficients do not match the tasks and features")

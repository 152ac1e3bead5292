"""What every format's reader is given, and what it returns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import TEXT as TEXT
from polytask._text import as_text as as_text
from polytask._typing import Array
from polytask.io._limits import check_shape


@dataclass(frozen=True, kw_only=True)
class Options:
    """The user's choices, as `read` documents them."""

    target: tuple[str, ...] = ()
    task: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    views: dict[str, tuple[str, ...]] | None = None
    stack: bool = False
    prefix: bool = False
    features: tuple[str, ...] = ()
    cells: str | None = None
    part: str | None = None
    sheet: str | None = None
    labels: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    # When reading for a fitted model: its columns, of which the targets may be absent.
    expected: tuple[str, ...] = ()

    @property
    def named(self) -> list[str]:
        """Every column that the user has named."""
        in_views = [name for names in (self.views or {}).values() for name in names]
        roles = (self.target, self.task, self.id, self.group, self.drop, self.categorical)
        given = [name for names in roles for name in names] + in_views
        parts = [part for name in given if "," in name for part in name.split(",")]
        return given + parts + list(self.expected)


@dataclass(kw_only=True, eq=False)
class Source:
    """A file's columns, before they have roles. Text cells are not yet read as numbers."""

    columns: dict[str, Array]
    matrix: Any = None  # Sparse numeric columns, as CSR.
    matrix_names: list[str] = field(default_factory=list)
    lines: Array  # Where each row is in its file.
    unit: str = "row"
    file: str = ""
    files: Array | None = None  # Of stacked files, each row's.
    separator: str | None = None  # Of delimited text, which alone has a locale.
    notices: list[str] = field(default_factory=list)
    # What the format itself says.
    targets: list[str] = field(default_factory=list)
    task: str | None = None
    views: dict[str, list[str]] = field(default_factory=dict)
    categorical: set[str] = field(default_factory=set)
    absent_is_zero: bool = False
    inventory: str = ""  # For a message: what else the file holds that an option could name.
    variables: dict[str, Any] | None = None  # The options that find a .mat file's arrays again.

    @property
    def names(self) -> list[str]:
        return [*self.matrix_names, *self.columns]

    def where(self, row: int) -> str:
        file = self.file if self.files is None else self.files[row]
        return f"{file}, {self.unit} {self.lines[row]}"

    def take(self, rows: Array) -> "Source":
        if np.array_equal(rows, np.arange(len(self.lines))):
            return self
        return replace(
            self,
            columns={name: values[rows] for name, values in self.columns.items()},
            matrix=None if self.matrix is None else self.matrix[rows],
            lines=self.lines[rows],
        )

    def column(self, name: str) -> Array:
        if name in self.columns:
            return self.columns[name]
        return self.matrix[:, [self.matrix_names.index(name)]].toarray().ravel()

    def make_dense(self, chosen: Collection[str | None]) -> None:
        """Move columns out of the matrix, all in one pass over it."""
        if names := [name for name in self.matrix_names if name in chosen]:
            check_shape(len(self.lines), len(names), dense=True)
            self.columns |= zip(names, self.sparse_columns(names).toarray().T, strict=True)
            kept = [name for name in self.matrix_names if name not in chosen]
            self.matrix, self.matrix_names = self.sparse_columns(kept), kept

    def sparse_columns(self, names: Sequence[str]) -> Any:
        """The matrix with these columns; one that it lacks is zero."""
        position = {name: j for j, name in enumerate(self.matrix_names)}
        zero = sparse.csr_array((len(self.lines), 1))
        padded = sparse.hstack([self.matrix, zero], format="csr")
        return padded[:, [position.get(name, len(position)) for name in names]]

    def rename(self, new: dict[str, str]) -> None:
        def renamed(names: Any) -> list[str]:
            return [new.get(name, name) for name in names]

        require_distinct(renamed(self.names))
        self.columns = dict(zip(renamed(self.columns), self.columns.values(), strict=True))
        self.matrix_names, self.targets = renamed(self.matrix_names), renamed(self.targets)
        self.categorical = set(renamed(self.categorical))
        self.views = {view: renamed(names) for view, names in self.views.items()}


def require_distinct(names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"More than one column is named {listed(repeated)}. Rename them.")


def is_text(values: Array) -> bool:
    return values.dtype.kind == "T"

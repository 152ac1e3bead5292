"""What every format's reader is given, and what it returns."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import Names, folded
from polytask._typing import Array
from polytask.io.readers._cells import Cells, take
from polytask.io.readers._limits import check_shape

ColumnNames = str | Sequence[str] | None

UNNAMED = "unnamed column "
ROW_NAMES = f"{UNNAMED}1"


def patterns(columns: ColumnNames) -> tuple[str, ...]:
    if columns is None:
        return ()
    return (columns,) if isinstance(columns, str) else tuple(map(str, columns))


@dataclass(frozen=True, kw_only=True)
class Options:
    """The user's choices, as `read` documents them."""

    target: tuple[str, ...] = ()
    task: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    views: dict[str, tuple[str, ...]] | None = None
    stack: bool = False
    prefix: bool = False
    header: bool | None = None
    cells: str | None = None
    part: str | None = None
    sheet: str | None = None
    labels: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    skip_rows: int = 0
    date_order: str | None = None
    may_lack_labels: bool = False  # `skip_rows` may be meant for another file.
    expected: tuple[str, ...] = ()  # A fitted model's columns, of which the targets may be absent.
    numbers: Sequence[int] = range(1, 2**31)  # The names of this file's columns, without a header.
    all_text: bool = False  # Parse no column as numbers.

    def __post_init__(self) -> None:
        for name, allowed in (
            ("cells", ("views", "tasks")),
            ("decimal", (".", ",")),
            ("date_order", ("dmy", "mdy", "ymd")),
            ("header", (True, False)),
        ):
            if (value := getattr(self, name)) is not None and value not in allowed:
                raise InputError(f"`{name}` must be one of {listed(allowed)}; got {value!r}.")
        if not isinstance(self.skip_rows, int) or self.skip_rows < 0:
            raise InputError(f"`skip_rows` must be a number of rows; got {self.skip_rows!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"There is no encoding named {self.encoding!r}.") from None

    @cached_property
    def folded_names(self) -> frozenset[str]:
        """Every column that the user has named."""
        roles = (self.target, self.levels, self.id, self.group, self.drop, self.categorical)
        given = [
            n for names in (*roles, self.features, *(self.views or {}).values()) for n in names
        ]
        return frozenset(map(folded, (*_with_parts(given), *self.expected)))

    @property
    def levels(self) -> list[str]:
        return [*self.task, *(part for name in _with_parts(self.task) for part in name.split("/"))]

    def spelt_columns(self, names: list[str]) -> set[str]:
        """Those whose spelling matters, even if they look like numbers."""
        return matches(names, [*self.levels, *self.id, *self.group, *self.categorical])

    def measured_columns(self, names: list[str]) -> set[str]:
        """Those that may be read as numbers."""
        used = [name for name in names if not self.expected or folded(name) in self.folded_names]
        return set(used) - self.spelt_columns(names) - matches(names, self.drop)


def _with_parts(given: Sequence[str]) -> list[str]:
    """A list such as "a,b" may be spread over several files."""
    return [*given, *(part for name in given if "," in name for part in name.split(","))]


def matches(names: list[str], given: Sequence[str]) -> set[str]:
    index = Names(names)
    return {name for pattern in _with_parts(given) for name in index.match(pattern)}


@dataclass(kw_only=True, eq=False)
class SourceFile:
    """A file's columns, before they have roles."""

    columns: dict[str, Cells]
    matrix: Any = None  # Sparse numeric columns, as CSR.
    matrix_names: list[str] = field(default_factory=list)
    lines: Array  # Where each row is in its file.
    unit: str = "row"
    file: str = ""
    files: Array | None = None  # Of stacked files, each row's.
    notices: list[str] = field(default_factory=list)
    hint: str = ""  # For the message when a column is not found.
    repeats: dict[str, str] = field(default_factory=dict)  # Numbered names, and what they repeat.
    skipped: list[str] = field(default_factory=list)  # Of a transposed file: they are no samples.
    # Of delimited text and sheets.
    separator: str | None = None  # "" for a sheet with typed fractions.
    decimal: str | None = None  # The mark that its numbers were parsed with.
    numbered: bool = False  # It has no header.
    blank_lines: Array | None = None  # Of a single column, whose values they may be.
    # What the format itself says.
    targets: list[str] = field(default_factory=list)
    task: str | None = None
    views: dict[str, list[str]] = field(default_factory=dict)
    categorical: set[str] = field(default_factory=set)
    annotations: list[str] = field(default_factory=list)  # Features only if the user says so.
    absent_is_zero: bool = False
    variables: dict[str, Any] | None = None  # The options that find a .mat file's arrays again.

    @property
    def names(self) -> list[str]:
        return [*self.matrix_names, *self.columns]

    def where(self, row: int) -> str:
        file = self.file if self.files is None else self.files[row]
        return f"{file}, {self.unit} {self.lines[row]}" if self.lines[row] else file

    def take(self, rows: Array) -> "SourceFile":
        """These rows. Row -1 is one whose cells are all empty."""
        if np.array_equal(rows, np.arange(len(self.lines))):
            return self
        matrix, absent = self.matrix, rows < 0
        if matrix is not None:
            check_shape(absent.sum(), matrix.shape[1], dense=True)
            empty = sparse.csr_array(np.full((1, matrix.shape[1]), np.nan))
            matrix = sparse.vstack([matrix, empty], format="csr")[rows]
        columns = {name: take(cells, rows) for name, cells in self.columns.items()}
        lines = np.where(absent, 0, self.lines[rows])
        return replace(self, columns=columns, matrix=matrix, lines=lines)

    def make_dense(self, chosen: Collection[str | None]) -> None:
        """Move columns out of the matrix, all in one pass over it."""
        if names := [name for name in self.matrix_names if name in chosen]:
            check_shape(len(self.lines), len(names), dense=True)
            self.columns |= zip(names, self.sparse_columns(names).toarray().T, strict=True)
            kept = [name for name in self.matrix_names if name not in chosen]
            self.matrix, self.matrix_names = self.sparse_columns(kept) if kept else None, kept

    def sparse_columns(self, names: Sequence[str]) -> Any:
        """The matrix with these columns; one that it lacks is zero."""
        position = {name: j for j, name in enumerate(self.matrix_names)}
        zero = sparse.csr_array((len(self.lines), 1))
        padded = zero if self.matrix is None else sparse.hstack([self.matrix, zero], format="csr")
        return padded[:, [position.get(name, len(position)) for name in names]]

    def rename(self, new: dict[str, str]) -> None:
        def renamed(names: Any) -> list[str]:
            return [new.get(name, name) for name in names]

        require_distinct(renamed(self.names))
        self.columns = dict(zip(renamed(self.columns), self.columns.values(), strict=True))
        self.matrix_names, self.targets = renamed(self.matrix_names), renamed(self.targets)
        self.categorical, self.annotations = {*renamed(self.categorical)}, renamed(self.annotations)
        self.views = {view: renamed(names) for view, names in self.views.items()}


def repeated_in(values: Iterable[Any]) -> list[Any]:
    return [value for value, count in Counter(values).items() if count > 1]


def require_distinct(names: Sequence[str], noun: str = "column") -> None:
    if repeated := repeated_in(names):
        raise InputError(f"More than one {noun} is named {listed(repeated)}. Rename them.")


def numbered_names(names: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """With a second 'gene' as 'gene_2'; and the new names, each with the one that it repeats."""
    taken, seen = set(names), Counter[str]()
    distinct = []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}_{seen[name]}" in taken:
            seen[name] += 1
        distinct.append(f"{name}_{seen[name]}" if seen[name] > 1 else name)
    return distinct, {new: old for new, old in zip(distinct, names, strict=True) if new != old}

"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

_COLUMNS, _FILES, _WORK = "Columns", "Files", "Computing"


def option(name: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


Data = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...",
        help="CSV, TSV, xlsx, Parquet, ARFF, LIBSVM or .mat files. Several are views.",
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `polytask fit` wrote.")]
Report = Annotated[Path | None, option("--report", "FILE.html", "Also write a page to read.")]
Scoring = Annotated[
    str | None, option("--scoring", "NAME", "The metric to tune by; auc or mse if not given.")
]
Settings = Annotated[
    list[str] | None, option("--set", "NAME=VALUE", "Fix a parameter, such as alpha=0.1.")
]


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read files, whether to fit a model or to use one."""

    stack: Annotated[
        bool, option("--stack", None, "The files hold further rows, not views.", _FILES)
    ] = False
    sheet: Annotated[str | None, option("--sheet", "NAME", "The sheet of a workbook.", _FILES)] = (
        None
    )
    part: Annotated[
        str | None, option("--part", "NAME", "The part of a .mat file: train or test.", _FILES)
    ] = None
    features: Annotated[
        list[str] | None, option("--features", "VARS", "The features in a .mat file.", _FILES)
    ] = None
    cells: Annotated[
        str | None, option("--cells", "views|tasks", "What a .mat file's cells are.", _FILES)
    ] = None
    decimal: Annotated[
        str | None, option("--decimal", "MARK", "The decimal mark: . or ,", _FILES)
    ] = None
    encoding: Annotated[
        str | None, option("--encoding", "NAME", "If not UTF-8, UTF-16 or Windows-1252.", _FILES)
    ] = None

    def given(self) -> dict[str, Any]:
        return asdict(self) | {"features": tuple(self.features or ())}


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the columns of training data mean."""

    target: Annotated[
        list[str] | None,
        option(
            "--target", "COLS", "What to predict: names or globs, with commas between.", _COLUMNS
        ),
    ] = None
    task: Annotated[
        str | None, option("--task", "COL", "The column that gives each row's task.", _COLUMNS)
    ] = None
    view: Annotated[
        list[str] | None,
        option("--view", "NAME=COLS", "The features of one view; repeat it.", _COLUMNS),
    ] = None
    drop: Annotated[
        list[str] | None, option("--drop", "COLS", "Columns to leave out.", _COLUMNS)
    ] = None
    id: Annotated[
        list[str] | None,
        option("--id", "COLS", "Columns that identify a row, and join files.", _COLUMNS),
    ] = None
    group: Annotated[
        str | None, option("--group", "COL", "Rows with one value stay in one fold.", _COLUMNS)
    ] = None
    categorical: Annotated[
        list[str] | None,
        option("--categorical", "COLS", "Columns of categories, exactly as spelt.", _COLUMNS),
    ] = None
    kind: Annotated[
        str | None,
        option(
            "--kind",
            "KIND",
            "classification or regression, where the targets do not tell.",
            _COLUMNS,
        ),
    ] = None
    positive: Annotated[
        str | None, option("--positive", "LABEL", "The positive one of two classes.", _COLUMNS)
    ] = None
    tfidf: Annotated[
        bool,
        option("--tfidf", None, "The features are term counts: weigh them by TF-IDF.", _COLUMNS),
    ] = False
    prefix: Annotated[
        bool, option("--prefix", None, "Put each file's name before its features.", _FILES)
    ] = False
    labels: Annotated[
        str | None,
        option("--labels", "FILE.xml", "Mulan's labels, if not beside the ARFF file.", _FILES),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Cluster:
    workers: Annotated[
        int | None, option("--workers", "N", "Start a local Dask cluster of N processes.", _WORK)
    ] = None
    scheduler: Annotated[
        str | None, option("--scheduler", "ADDRESS", "Use a running Dask cluster.", _WORK)
    ] = None

    @property
    def wanted(self) -> bool:
        return self.workers is not None or self.scheduler is not None


Jobs = Annotated[int, option("--jobs", "N", "Threads for tuning; all cores if not given.", _WORK)]


def assignments(entries: list[str] | None, name: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for entry in entries or ():
        key, _, value = (part.strip() for part in entry.partition("="))
        if not key or not value:
            raise ValueError(f"{name} takes NAME=VALUE; got {entry!r}.")
        if pairs.setdefault(key, value) != value:
            raise ValueError(f"{name} gives {key!r} twice.")
    return pairs


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options of their own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def gathering(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    flat = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (fields[name].values() if name in groups else [own[name]])
    ]
    gathering.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathering

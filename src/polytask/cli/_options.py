"""Options that several commands share. Nothing here may be slow to import."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from polytask._errors import InputError

# The start of each model's class name, by its name in the command.
FAMILIES = {
    "ensemble": "Ensemble",
    "hierarchical": "Hierarchical",
    "view_ridge": "ViewRidge",
    "agile": "AGILE",
    "caso": "CASO",
    "aso": "ASO",
    "iaso": "ASO",
    "comvl": "CoMVL",
    "cslmvmt": "CSLMVMT",
    "mfm": "MFM",
    "item2": "IteM2",
}
PENALTIES = (  # Their classes' names, in snake case.
    *("dirty", "elastic_net", "feature_groups", "fused", "graph", "l21", "ridge"),
    *("robust_features", "robust_low_rank", "squared_trace_norm", "trace_norm"),
)
MODEL_NAMES = (*FAMILIES, *PENALTIES)
MIXED = {"ensemble", "hierarchical"}  # They take groupings, curves, interactions and counts.
SELECTING = ("l21", "agile", "elastic_net", "dirty", "robust_features", "feature_groups")
# The library's arguments that a flag of another name sets.
RENAMED = {
    "task_column": "--task",
    "views": "--view",
    "pos_label": "--positive",
    "groups": "--group",
    "group_columns": "--task",
    "exposure_column": "--exposure",
    "curves": "--curves",
    "interactions": "--interactions",
    "sample_weight": "--weights",
    "n_jobs": "--jobs",
    "n_repeats": "--repeats",
    "n_subsamples": "--subsamples",
}


def _option(metavar: str | None, text: str, **details: Any) -> Any:
    """A field that is an option of the same name. That of a tuple may be repeated."""
    return field(metadata={"metavar": metavar, "text": text, **details})


def flag_for(argument: str) -> str:
    """How the command's user gives an argument of the library."""
    own = {own.name for group in (Roles, FileOptions, Cluster) for own in fields(group)}
    # A model's `weights` says how to read them.
    if argument in own - {"weights"} | {"holdout", "scoring", "n_features", "keep_data"}:
        return dashed(argument)
    return RENAMED.get(argument, f"--set {argument}")


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the columns of training data mean."""

    target: tuple[str, ...] = _option(
        "COLS", "What to predict. COLS are names or patterns such as 'gene_*', with commas between."
    )
    task: tuple[str, ...] = _option(
        "COLS",
        "The column that says which task (site, patient, ...) a row belongs to. Further groupings "
        "follow it, as in pupil,teacher; site/patient is patients within sites.",
    )
    view: tuple[str, ...] = _option(
        "NAME=COLS", "The features of one view (source of data); repeat it."
    )
    covariates: tuple[str, ...] = _option(
        "COLS",
        "Features, such as a treatment, whose effect is estimated in full, where others are shrunk "
        "towards zero; or all.",
    )
    curves: tuple[str, ...] = _option("COLS", "Features whose effect is a smooth curve; or all.")
    interactions: tuple[str, ...] = _option(
        "A:B", "Pairs of features of which each changes the other's effect."
    )
    exposure: str | None = _option(
        "COL", "The time or population at risk, where the target is a count."
    )
    weights: str | None = _option("COL", "Each row's weight, such as a survey's.")
    drop: tuple[str, ...] = _option("COLS", "Columns to leave out.")
    id: tuple[str, ...] = _option(
        "COLS", "Columns that identify a sample, and join files. Its rows are held out together."
    )
    group: str | None = _option(
        "COL", "Rows with one value, such as a patient's, are held out together."
    )
    categorical: tuple[str, ...] = _option("COLS", "Columns of categories, exactly as spelt.")
    kind: str | None = _option(
        "KIND", "classification or regression, where the targets do not tell."
    )
    positive: str | None = _option("LABEL", "The positive one of two classes.")
    tfidf: bool = _option(None, "The features are term counts: weigh them by TF-IDF.")
    prefix: bool = _option(None, "Put each file's name before its features.", heading="Files")
    labels: str | None = _option(
        "FILE.xml", "Mulan's labels, if not beside the ARFF file.", heading="Files"
    )

    def for_reading(self) -> dict[str, Any]:
        """As arguments of `read`."""
        own = ("target", "drop", "id", "group", "categorical", "prefix", "labels")
        joined = {"views": assignments(self.view, "--view"), "task": ",".join(self.task) or None}
        return {name: getattr(self, name) for name in own} | joined


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read files, whether to fit a model or to use one."""

    stack: bool = _option(None, "The files hold further rows, not views.")
    transpose: tuple[str, ...] = _option(
        "FILES", "Those of DATA that have a column for each sample."
    )
    header: bool | None = _option(
        None,
        "Whether the first row names the columns; if not, they are 1, 2, 3 and so on.",
        flag="--header/--no-header",
        default=None,
    )
    skip_rows: int | None = _option("N", "Rows of labels or units under the header.", type=int)
    missing: tuple[str, ...] = _option(
        "CODES", "Codes for a missing value, such as 999 or age=999, with commas between; or none."
    )
    date_order: str | None = _option("dmy|mdy|ymd", "Of dates such as 01/02/2024.")
    sheet: str | None = _option("NAME", "The sheet of a workbook, or the table of an R file.")
    part: str | None = _option("NAME", "The part of a .mat file: train or test.")
    features: tuple[str, ...] = _option(
        "COLS", "Use only these columns, or .mat variables, as features."
    )
    cells: str | None = _option("views|tasks", "What a .mat file's cells are.")
    decimal: str | None = _option("MARK", "The decimal mark: . or ,")
    encoding: str | None = _option("NAME", "If not UTF-8, UTF-16 or Windows-1252.")

    def for_reading(self) -> dict[str, Any]:
        """Those that are given, as arguments of `read` and `read_like`."""
        given = {name: value for name, value in asdict(self).items() if value not in (None, ())}
        if self.missing:
            codes = ",".join(self.missing)
            given["missing"] = [] if codes.lower() == "none" else codes
        if self.transpose:
            lists = ([text] if Path(text).exists() else text.split(",") for text in self.transpose)
            given["transpose"] = [name.strip() for names in lists for name in names]
        return given


@dataclass(frozen=True, kw_only=True)
class Cluster:
    workers: int | None = _option("N", "Start a local Dask cluster of N processes.", type=int)
    scheduler: str | None = _option("ADDRESS", "Use a running Dask cluster.")

    @property
    def wanted(self) -> bool:
        return self.workers is not None or self.scheduler is not None


def assignments(entries: tuple[str, ...], name: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for entry in entries:
        key, _, value = (part.strip() for part in entry.partition("="))
        if not key or not value:
            raise InputError(f"{name} takes NAME=VALUE; got {entry!r}.")
        if pairs.setdefault(key, value) != value:
            raise InputError(f"{name} gives {key!r} twice.")
    return pairs

"""Which role each column has."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._state import record
from polytask.io._formats import file_title
from polytask.io._names import Names
from polytask.io._source import Options, Source


@record(
    "Layout",
    "features",
    "targets",
    "task",
    "ids",
    "group",
    "categorical",
    "unused",
    "prefixes",
    "open_ended",
    "choices",
)
@dataclass(frozen=True, kw_only=True)
class Layout:
    """All that is needed to read new files as the training files were read."""

    features: tuple[str, ...]
    targets: tuple[str, ...] = ()
    task: str | None = None
    ids: tuple[str, ...] = ()
    group: str | None = None
    categorical: tuple[str, ...] = ()  # The features and targets that are text.
    unused: tuple[str, ...] = ()  # The columns that are neither features nor targets.
    prefixes: tuple[str, ...] = ()  # By file, if names were given one.
    open_ended: bool = False  # LIBSVM: a file need not reach the last feature.
    choices: dict[str, Any] = field(default_factory=dict)  # The `Options` that hold again.

    @property
    def non_features(self) -> list[str]:
        return [*self.targets, *self.ids, *filter(None, (self.task, self.group))]


def assign_roles(sources: list[Source], options: Options) -> tuple[Layout, set[str]]:
    """The layout, without its features as yet, and the columns to drop."""
    index = Names(name for source in sources for name in source.names)
    dropped = index.select(options.drop, "--drop")
    # In a .mat file the option names a variable, which the reader has turned into columns.
    named_variable = any(source.variables and source.targets for source in sources)
    if options.target and not named_variable:
        if len(sources) == 1 and sources[0].inventory and not all(map(index.match, options.target)):
            raise InputError(
                f"--target: no variable is {listed(options.target)}. {sources[0].inventory}"
            )
        targets = index.select(options.target, "--target")
    else:
        targets = [name for source in sources for name in source.targets]
    task = _one(index, options.task, "--task") or next((s.task for s in sources if s.task), None)
    ids = index.select(options.id, "--id")
    group = _one(index, options.group, "--group")
    unused = set(dropped)
    if targets and not (targets := [name for name in dict.fromkeys(targets) if name not in unused]):
        raise InputError("--drop leaves no target.")
    if clash := [name for name in (task, group, *ids) if name in targets]:
        raise InputError(f"{listed(clash)} cannot be a target and also a task, group or id.")
    if task is not None and len(targets) > 1:
        raise InputError(
            f"With a task column there is one target, not {listed(targets)}. Name one, or leave "
            "out --task to make each target a task."
        )
    # A label that the file declares must not become a feature because the user chose others.
    unused.update(name for source in sources for name in source.targets)
    layout = Layout(features=(), targets=tuple(targets), task=task, ids=tuple(ids), group=group)
    return layout, unused.difference(layout.non_features)


def _one(index: Names, patterns: tuple[str, ...], option: str) -> str | None:
    names = index.select(patterns, option)
    if len(names) > 1:
        raise InputError(f"{option} takes one column, but got {listed(names)}.")
    return names[0] if names else None


def titles_of(sources: list[Source]) -> list[str]:
    """A name for each file's view: its own or, where two are alike, with its folder's or number."""
    titles = [file_title(Path(source.file)) for source in sources]
    if len(set(titles)) < len(titles):
        titles = [f"{Path(s.file).parent.name}_{t}" for s, t in zip(sources, titles, strict=True)]
    if len(set(titles)) < len(titles):
        titles = [f"{title}_{position + 1}" for position, title in enumerate(titles)]
    return titles


def add_prefixes(sources: list[Source], prefixes: list[str], shared: set[str]) -> None:
    for source, prefix in zip(sources, prefixes, strict=True):
        source.rename({name: f"{prefix}__{name}" for name in source.names if name not in shared})


def require_one_home(sources: list[Source], features: set[str]) -> None:
    counts = Counter(name for source in sources for name in source.names if name in features)
    if repeated := [name for name, count in counts.items() if count > 1]:
        files = [source.file for source in sources if repeated[0] in source.names]
        raise InputError(
            f"{listed(repeated)}: in both {files[0]} and {files[1]}. Give --stack if the files "
            "hold further rows, --prefix to put each file's name before its features, or --id "
            "for a column that identifies rows."
        )


def find_views(
    sources: list[Source], features: list[str], options: Options
) -> dict[str, list[str]] | None:
    if options.views is not None:
        index = Names(features)
        views = {
            view: index.select(patterns, f"--view {view}", "feature")
            for view, patterns in options.views.items()
        }
        uses = Counter(name for names in views.values() for name in names)
        if repeated := [name for name, count in uses.items() if count > 1]:
            raise InputError(f"In more than one view: {listed(repeated)}.")
        if left := [name for name in features if name not in uses]:
            raise InputError(f"In no view: {listed(left)}. Add them to a --view, or to --drop.")
        return views
    used, views = set(features), {}
    for source, title in zip(sources, titles_of(sources), strict=True):
        for view, names in (source.views or {title: source.names}).items():
            if kept := [name for name in names if name in used]:
                views[f"{title}_{view}" if source.views and len(sources) > 1 else view] = kept
    return views if len(views) > 1 else None

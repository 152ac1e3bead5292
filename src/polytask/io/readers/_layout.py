"""Which role each column has."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import pandas as pd

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._state import record
from polytask._text import Names
from polytask.io._files import file_title
from polytask.io.readers._cells import Text
from polytask.io.readers._source import ROW_NAMES, Options, SourceFile, repeated_in


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The roles of a dataset's columns: all that `read_like` needs to read further files.

    Attributes
    ----------
    features, targets, ids : tuple of str
        The columns of each role, in order.
    task, group : str or None
        The task column and the group column.
    categorical : tuple of str
        Those of the features, the targets and the task column that are text.
    unused : tuple of str
        The columns that are neither features nor targets.
    prefixes : tuple of str
        The name of each file, if it was put before its features' names.
    open_ended : bool
        A file need not reach the last feature, as in LIBSVM.
    choices : dict
        The arguments of `read` that hold for further files.
    views : dict from str to tuple of str
        The features of each view, if there are views.
    literal : tuple of str
        The columns in which a word such as NA is a category.
    dates : tuple of str
        The features that are dates.
    groupings : tuple of str
        The further columns that `task` named. They are no features, and precede the task in `X`.
    nested : dict from str to tuple of str
        For a task or grouping such as "site/patient", the columns that make it.
    """

    features: tuple[str, ...]
    targets: tuple[str, ...] = ()
    task: str | None = None
    ids: tuple[str, ...] = ()
    group: str | None = None
    categorical: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()
    open_ended: bool = False
    choices: dict[str, Any] = field(default_factory=dict)
    views: dict[str, tuple[str, ...]] = field(default_factory=dict)
    literal: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    groupings: tuple[str, ...] = ()
    nested: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def levels(self) -> list[str]:
        """The files' columns that give the task, the groupings and the group."""
        names = filter(None, (self.task, *self.groupings, self.group))
        return [*dict.fromkeys(part for name in names for part in self.nested.get(name, [name]))]

    @property
    def non_features(self) -> list[str]:
        """The targets, the ids and the levels."""
        return [*self.targets, *self.ids, *self.levels]


record("Layout", *(own.name for own in fields(Layout)))(Layout)


def assign_roles(sources: list[SourceFile], options: Options, notices: list[str]) -> Layout:
    """Puts each file's name before its features, if the options ask for that."""
    index = Names(name for source in sources for name in source.names)
    hint = " ".join(source.hint for source in sources if source.hint)

    def select(option: str) -> list[str]:
        return index.select(getattr(options, option), f"`{option}`", hint=hint)

    droppable = Names([*index.names, *(name for source in sources for name in source.skipped)])
    dropped = set(droppable.select(options.drop, "`drop`", hint=hint))
    ids, text = select("id"), set(select("categorical"))
    index.select((c.partition("=")[0] for c in options.missing if "=" in c), "`missing`")
    made_of = _levels(index, options.task, hint)
    task, *groupings = made_of or [next((s.task for s in sources if s.task), None)]
    levels = [task, *(part for parts in made_of.values() for part in parts)]
    if len(groups := select("group")) > 1:
        raise InputError(f"`group` takes one column, but got {listed(groups)}.")
    group = next(iter(groups), None)
    marked = [*dict.fromkeys(name for source in sources for name in source.targets)]
    # In a .mat file the options name variables, which the reader has turned into columns.
    by_variable = [source for source in sources if source.variables]
    named_variable = any(source.targets for source in by_variable)
    if by_variable == sources and not named_variable and not all(map(index.match, options.target)):
        raise InputError(f"`target`: no variable is {listed(options.target)}. {hint}")
    targets = select("target") if options.target and not named_variable else marked
    if targets and not (targets := [name for name in targets if name not in dropped]):
        raise InputError("`drop` leaves no target.")
    if clash := [name for name in (*levels, group, *ids) if name in targets]:
        raise InputError(f"{listed(clash)} cannot be a target and also a task, group or id.")
    others = {*dropped, *targets, *ids, *filter(None, (*levels, group))}
    holders = [source for source in sources if _has_row_names(source)]
    if holders and ROW_NAMES not in others | text | options.folded_names:
        others.add(ROW_NAMES)
        ids = ids or [ROW_NAMES] * (not options.stack or len(holders) == len(sources))
        notices.append("The first column has no name, and is read as the rows' names or numbers.")
    if left_out := [name for name in marked if name not in others]:
        notices.append(f"The file's other labels are not used as features: {listed(left_out)}.")
    others.update(marked)
    if options.features and not by_variable:
        others.update(index.names.keys() - select("features"))
    elif notes := [n for s in sources for n in s.annotations if n not in others and n not in text]:
        others.update(notes)
        notices.append(f"Left out, unless named with `features`: {listed(notes)} of obs.")
    prefixes = titles_of(sources) if options.prefix and not options.stack else []
    if prefixes:
        text |= {f"{prefix}__{name}" for prefix in prefixes for name in text}
        add_prefixes(sources, prefixes, others)
    features = [*dict.fromkeys(n for s in sources for n in s.names if n not in others)]
    if not features and not groupings:
        raise InputError("No column is left as a feature.")
    if not options.stack:
        require_one_home(sources, set(features))
    numbered = {source.numbered for source in sources}
    choices: dict[str, Any]
    choices = {"decimal": options.decimal, "header": False if numbered == {True} else None}
    choices |= {"missing": options.missing, "skip_rows": options.skip_rows}
    return Layout(
        features=tuple(features),
        targets=tuple(targets),
        task=task,
        ids=tuple(ids),
        group=group,
        categorical=tuple(text.union(*(source.categorical for source in sources))),
        unused=tuple(sorted(others.difference(targets))),
        prefixes=tuple(prefixes),
        open_ended=all(source.absent_is_zero for source in sources),
        choices=choices | next((s.variables for s in sources if s.variables), {}),
        views=_views(sources[:1] if options.stack else sources, features, options),
        literal=tuple(text),
        groupings=tuple(filter(None, groupings)),
        nested={name: parts for name, parts in made_of.items() if len(parts) > 1},
    )


def _levels(index: Names, given: tuple[str, ...], hint: str) -> dict[str, tuple[str, ...]]:
    """The task and then the groupings, each with its columns. a/b is the pair, and then a."""
    levels: dict[str, tuple[str, ...]] = {}
    for term in (t for g in given for t in ([g] if index.find(g) else g.split(","))):
        parts = index.select([term] if index.find(term) else term.split("/"), "`task`", hint=hint)
        if len(parts) > term.count("/") + 1:
            raise InputError(f"`task`: {term!r} must be one column, but matches {listed(parts)}.")
        levels |= {"/".join(parts[:n]): tuple(parts[:n]) for n in range(len(parts), 0, -1)}
    return levels


def _has_row_names(source: SourceFile) -> bool:
    cells = source.columns.get(ROW_NAMES)
    if cells is None or isinstance(cells, Text):
        return cells is not None and len(cells.values) == len(cells)
    return not (cells % 1).any() and pd.Index(cells).is_unique


def name_row_names(sources: list[SourceFile], ids: tuple[str, ...], notices: list[str]) -> None:
    """A file that lacks the one id column may have it as its row names."""
    for source in sources if len(ids) == 1 else ():
        has_names = isinstance(source.columns.get(ROW_NAMES), Text)
        if has_names and not Names(source.names).match(ids[0]):
            source.rename({ROW_NAMES: ids[0]})
            notices.append(f"{source.file}: The samples' names are read as {ids[0]!r}.")


def titles_of(sources: list[SourceFile]) -> list[str]:
    """A name for each file's view: its own or, where two are alike, with its folder's or number."""
    titles = [file_title(Path(source.file)) for source in sources]
    if len(set(titles)) < len(titles):
        titles = [f"{Path(s.file).parent.name}_{t}" for s, t in zip(sources, titles, strict=True)]
    if len(set(titles)) < len(titles):
        titles = [f"{title}_{position + 1}" for position, title in enumerate(titles)]
    return titles


def add_prefixes(sources: list[SourceFile], prefixes: list[str], shared: set[str]) -> None:
    for source, prefix in zip(sources, prefixes, strict=True):
        source.rename({name: f"{prefix}__{name}" for name in source.names if name not in shared})


def require_one_home(sources: list[SourceFile], features: set[str]) -> None:
    if repeated := repeated_in(n for source in sources for n in source.names if n in features):
        files = [source.file for source in sources if repeated[0] in source.names]
        raise InputError(
            f"{files[0]} and {files[1]} both have {listed(repeated)}. Give `stack=True` if the "
            "files hold further rows, `prefix=True` to put each file's name before its features, "
            "or `id` for a column that identifies rows."
        )


def _views(
    sources: list[SourceFile], features: list[str], options: Options
) -> dict[str, tuple[str, ...]]:
    if options.views is not None:
        index = Names(features)
        views = {
            view: tuple(index.select(patterns, f"View {view!r}", "feature"))
            for view, patterns in options.views.items()
        }
        if repeated := repeated_in(name for names in views.values() for name in names):
            raise InputError(f"In more than one view: {listed(repeated)}.")
        return views
    used, views = set(features), {}
    for source, title in zip(sources, titles_of(sources), strict=True):
        for view, names in (source.views or {title: source.names}).items():
            if kept := tuple(name for name in names if name in used):
                views[f"{title}_{view}" if source.views and len(sources) > 1 else view] = kept
    return views if len(views) > 1 else {}

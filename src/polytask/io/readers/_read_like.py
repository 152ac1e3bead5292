"""New files, read as a model's training files were."""

from dataclasses import replace
from typing import Any

from polytask._errors import InputError
from polytask._parameters import counted, listed, named, plural
from polytask.io.readers._assemble import FileDataset, assemble
from polytask.io.readers._clean import as_codes, clean
from polytask.io.readers._combine import combine, spell_alike
from polytask.io.readers._formats import Files, Paths, open_sources
from polytask.io.readers._layout import (
    Layout,
    add_prefixes,
    name_row_names,
    require_one_home,
    titles_of,
)
from polytask.io.readers._source import ColumnNames, Options, SourceFile, patterns


def read_like(
    paths: Paths,
    layout: Layout,
    *,
    with_targets: bool = False,
    target: str | None = None,
    stack: bool = False,
    transpose: Files | None = None,
    header: bool | None = None,
    features: ColumnNames = None,
    cells: str | None = None,
    part: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: ColumnNames = None,
    skip_rows: int | None = None,
    date_order: str | None = None,
) -> FileDataset:
    """Read new files as the training files were read.

    The columns are found by name, in any order and any of the files, and others are ignored. A
    column that was text stays text. The features of a view that is wholly absent are NaN.

    Parameters
    ----------
    paths : path, list of paths, or dict from name to frame
        As for `read`.
    layout : Layout
        The `layout` of the dataset that `read` returned.
    with_targets : bool
        Read the targets too.
    target : str, optional
        The name of a single target, if it differs from that in training. It implies
        `with_targets`.
    stack, transpose, part, sheet, encoding
        As for `read`.
    header, features, cells, decimal, skip_rows, date_order
        As for `read`, but by default as in training. `features` is for a .mat file.
    missing : list of str, optional
        As for `read`, in addition to the codes of training.

    Returns
    -------
    FileDataset
        `X` has the layout's features in their order, and then those of its groupings and its task
        column that the files have.
    """
    if not isinstance(layout, Layout):
        raise TypeError(
            f"layout must be the `layout` of what read returned, not a {type(layout).__name__}."
        )
    if target is not None:
        if len(layout.targets) > 1:
            raise InputError("`target` is for a model with one target.")
        text, literal = (
            (*names, target) if {*layout.targets} & {*names} else names
            for names in (layout.categorical, layout.literal)
        )
        layout = replace(layout, targets=(target,), categorical=text, literal=literal)
    given: dict[str, Any] = {"header": header, "features": patterns(features) or None}
    given |= {"cells": cells, "part": part, "sheet": sheet, "decimal": decimal}
    given |= {"encoding": encoding, "skip_rows": skip_rows, "date_order": date_order}
    given |= {"drop": layout.unused if transpose else None, "may_lack_labels": not skip_rows}
    if missing is not None:
        codes = (*layout.choices.get("missing", ()), *as_codes(missing))
        layout = replace(layout, choices=layout.choices | {"missing": codes})
    options = _options(layout, stack, {k: value for k, value in given.items() if value is not None})
    sources = open_sources(paths, options, transpose)
    notices = [notice for source in sources for notice in source.notices]
    _check_numbering(sources, layout, stack, notices)
    layout = replace(layout, targets=layout.targets if with_targets or target else ())
    spell_alike(sources, layout.non_features)
    name_row_names(sources, layout.ids, notices)
    if layout.prefixes and set(layout.features).isdisjoint(sources[0].names):
        add_prefixes(sources, _prefixes(sources, layout), set(layout.non_features))
    spell_alike(sources, [*layout.features, *layout.non_features])
    holds = all if stack else any
    ids = tuple(name for name in layout.ids if holds(name in s.names for s in sources))
    held = {name for source in sources for name in source.names}
    held |= {name for name, parts in layout.nested.items() if held.issuperset(parts)}
    joins = not stack and sum(layout.group in source.names for source in sources) > 1
    layout = replace(
        layout,
        task=layout.task if layout.task in held else None,
        groupings=tuple(name for name in layout.groupings if name in held),
        group=layout.group if joins else None,
    )
    if not ids or len(sources) == 1 or stack:
        layout = replace(layout, ids=ids)
    empty = _absent_views(sources, layout, notices)
    if not stack:
        require_one_home(sources, set(layout.features))
    clean(sources, layout, options, fitted=True)
    sources = combine(sources, layout, stack, notices, fitted=True)
    return assemble(sources, replace(layout, group=None), notices, fitted=True, empty=empty)


def _options(layout: Layout, stack: bool, given: dict[str, Any]) -> Options:
    def in_file(names: tuple[str, ...]) -> tuple[str, ...]:
        starts = [f"{prefix}__" for prefix in layout.prefixes]
        bare = [name.removeprefix(s) for s in starts for name in names if name.startswith(s)]
        return (*names, *bare)

    choices: dict[str, Any] = {"target": layout.targets, **layout.choices, **given}
    return Options(
        **choices,
        task=tuple(layout.levels),
        id=layout.ids,
        categorical=in_file(layout.categorical),
        expected=in_file((*layout.features, *layout.non_features)),
        stack=stack,
        prefix=bool(layout.prefixes),
        # Without a header, only a file's width shows which column is which, once it is parsed.
        all_text=choices.get("header") is False and bool(layout.categorical or layout.ids),
    )


def _check_numbering(
    sources: list[SourceFile], layout: Layout, stack: bool, notices: list[str]
) -> None:
    """Without a header, a column that is left out would move those after it."""
    if layout.prefixes or not all(source.numbered for source in sources):
        return
    known = {*layout.features, *layout.unused, *layout.targets}
    if not all(map(str.isdecimal, known)):
        return
    for group in [[source] for source in sources] if stack else [sources]:
        held = sorted({name for source in group for name in source.names}, key=int)
        kept = sorted(known.difference(layout.targets), key=int)
        if len(held) == len(kept) < len(known):
            for source in group:
                source.rename(dict(zip(held, kept, strict=True)))
            notices.append(
                f"{group[0].file} has no header and fewer columns than the training data. Those "
                "that it lacks are taken to be the targets."
            )
        elif len(held) != len(known):
            raise InputError(
                f"{group[0].file} has {counted(len(held), 'column')} and no header. It needs the "
                f"{len(known)} of the training data, or the {len(kept)} that are not targets."
            )


def _prefixes(sources: list[SourceFile], layout: Layout) -> list[str]:
    """Files named as in training may come in any order, and others in the training order."""
    titles = titles_of(sources)
    if set(titles) <= set(layout.prefixes):
        return titles
    free = [prefix for prefix in layout.prefixes if prefix not in titles]
    left_out = free[sum(title not in layout.prefixes for title in titles) :]
    if len(titles) > len(layout.prefixes) or any(
        name.startswith(f"{prefix}__") for prefix in left_out for name in layout.features
    ):
        raise InputError(
            f"The model reads one file for each of {listed(layout.prefixes)}. Give them all, or "
            "name the files as in training."
        )
    return [title if title in layout.prefixes else free.pop(0) for title in titles]


def _absent_views(sources: list[SourceFile], layout: Layout, notices: list[str]) -> list[str]:
    """Their features. Any other column of the model must be there."""
    held = {name for source in sources for name in source.names}
    open_ended = layout.open_ended and all(source.absent_is_zero for source in sources)
    views = [view for view, names in layout.views.items() if held.isdisjoint(names)]
    if len(views) == len(layout.views) or (open_ended and not layout.prefixes):
        views = []
    empty = [name for view in views for name in layout.views[view]]
    held.update(empty)
    files = ", ".join(source.file for source in sources)
    for role, names in (("feature", layout.features), ("target", layout.targets)):
        if not open_ended and (absent := [name for name in names if name not in held]):
            raise InputError(
                f"{files}: the model's {named(role, absent)} "
                f"{plural(len(absent), 'is', 'are')} missing. A file that has its samples in "
                f"columns must be named with `transpose`. {sources[0].hint}".rstrip()
            )
    known = {*layout.features, *layout.unused, layout.task}
    for source in sources:
        # A matrix has no names of its own, so further columns mean that it is another matrix.
        if source.variables and not known.union(source.targets).issuperset(source.names):
            raise InputError(f"{source.file} has more features than the training data had.")
    if views:
        notices.append(
            f"No file holds the {named('view', views)}, so "
            f"{counted(len(empty), 'feature is', 'features are')} empty in every row."
        )
    return empty

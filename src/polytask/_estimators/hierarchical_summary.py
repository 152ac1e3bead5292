"""A hierarchical model and its results on one page, as text and as HTML."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from polytask._data.schema import Schema
from polytask._latent.model import MixedModel

_MOST_TERMS, _MOST_ROWS = 20, 80


@dataclass(frozen=True, eq=False, repr=False)
class ModelSummary:
    formula: str
    counts: dict[str, float]
    effects: pd.DataFrame
    in_these_tasks: pd.DataFrame | None
    variance_components: pd.DataFrame
    tests: pd.DataFrame
    curves: list[str]
    heading: str  # Of the effects: their scale, and the level of the intervals.

    def __repr__(self) -> str:
        parts = [self.formula, self._counts]
        parts += [f"\n{title}\n{table.to_string(**how)}" for title, table, how in self._tables()]
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        parts = [f"<p><code>{escape(self.formula)}</code><br>{escape(self._counts)}</p>"]
        for title, table, how in self._tables():
            parts.append(f"<p><b>{escape(title)}</b></p>{table.to_html(**how)}")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    @property
    def _counts(self) -> str:
        return ", ".join(f"{_text(name)}: {count:,.10g}" for name, count in self.counts.items())

    def _tables(self) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
        components = self.variance_components
        has_classes = components.index.nlevels > 1
        components = components.set_index(["group", "term"], append=has_classes)
        heading, estimates = self.heading, self.effects["estimate"]
        if (self.effects["lower"].isna() & ~estimates.isin([0, 1])).any():
            heading += ". An estimate without one is shrunk, since too few rows tell it."
        for title, table in (
            (heading, self.effects),
            ("The same in these tasks, and not in their population", self.in_these_tasks),
            ("Variance components", components.droplevel(1) if has_classes else components),
            ("Joint tests", self.tests),
        ):
            if table is not None and len(table):
                shown = table.map(lambda value: "" if np.isnan(value) else f"{value:.4g}")
                yield _text(title), shown.rename(index=_text), {"max_rows": _MOST_ROWS}


def formula(estimator: Any, schema: Schema, model: MixedModel, groups: list[str]) -> str:
    """In lme4's notation, with mgcv's s() for a curve."""
    columns, basis = schema.columns, model.units.basis
    names = columns.column_names[columns.feature_positions]
    fixed = names.copy()
    for curve in basis.curves:
        fixed[curve.feature] = f"s({names[curve.feature]})"
    terms = _abridged([*fixed, *(f"{names[i]}:{names[j]}" for i, j in basis.pairs)])
    terms += [
        f"offset(log({columns.column_names[j]}))"
        for j, kind in columns.kinds.items()
        if kind == "amounts"
    ]
    for grouping, term in sorted(zip(model.groupings, model.terms, strict=True)):
        slopes = _abridged(list(names[np.sort(model.units.features[term.columns[1:] - 1])]))
        is_diagonal = term.covariance.ndim == 1 or estimator.covariance == "diagonal"
        bar = "||" if slopes and is_diagonal else "|"
        terms += [f"({' + '.join(['1', *slopes])} {bar} {groups[grouping]})"] * bool(term.size)
    is_named = len(schema.targets) == 1 and isinstance(schema.targets[0], str)
    return _text(f"{schema.targets[0] if is_named else 'y'} ~ {' + '.join(terms) or 1}")


def _abridged(terms: list[str]) -> list[str]:
    terms = list(dict.fromkeys(terms))
    more = len(terms) - _MOST_TERMS
    return terms if more <= 1 else [*terms[:_MOST_TERMS], f"{more:,} more"]


def _text(name: Any) -> str:
    """Without characters that a terminal would act on."""
    return "".join(c if c.isprintable() else " " for c in str(name))

"""Whether sharing and combining views helped: an interval for each gain, and the words for it."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from scipy import stats

from polytask.metrics._formulas import METRICS
from polytask.model_selection import Comparison
from polytask.model_selection._comparison import (
    BEST_VIEW,
    CONSTANT,
    IGNORE_TASK,
    INDEPENDENT,
    LINEAR,
    POOLED,
    TASK_MEANS,
    TREES,
)
from polytask.plot._comparison import one_of
from polytask.plot._style import metric_label, view_name
from polytask.report._blocks import Verdict, column_format, number

SHARING, VIEWS = "Did sharing help?", "Did combining the views help?"
TREES_AHEAD = "Would trees do better?"
NOT_TESTED = "Sharing was not tested."

BASELINE_WORDS = {
    INDEPENDENT: "fitting each task alone",
    POOLED: "giving all tasks the same effects",
    IGNORE_TASK: "ignoring the task",
    TASK_MEANS: "predicting each task's mean",
    TREES: "using boosted trees",
    BEST_VIEW: "using the best view alone",
    CONSTANT: "predicting the same for every row",
}

_TONES = {"better": "good", "worse": "bad"}
# A difference within this share of the baseline's score is as good as none, however steady.
_NEGLIGIBLE = 1e-3
# A claim has one direction, so at this level chance alone makes it once in twenty times.
_LEVEL = 0.9


@dataclass(frozen=True)
class Gain:
    """A model's lead over a baseline on the same splits. Positive is better, for errors too."""

    baseline_score: float
    mean: float
    margin: float  # Half the width of the interval; NaN where the splits cannot give one.

    @property
    def finding(self) -> str:
        if math.isnan(self.margin):
            return "same" if self.mean == 0 else "unknown"
        if abs(self.mean) + self.margin <= _NEGLIGIBLE * abs(self.baseline_score):
            return "same"
        if abs(self.mean) <= self.margin:
            return "unclear"
        return "better" if self.mean > 0 else "worse"


def gain(comparison: Comparison, dataset: Any, model: Any, baseline: Any, tried: int = 1) -> Gain:
    """The mean gain over the splits and its interval, widened for `tried` models (Bonferroni).

    The mean is uncertain because few splits were drawn, which their spread shows, and because all
    were drawn from one sample of rows, which the jackknife of the test rows shows. Without that,
    Nadeau and Bengio's rule takes the second variance to be the spread times n_test / n_train.
    """
    sign, fits = METRICS[comparison.metric].sign, comparison.fits

    def paired(table: Any, index: list[str]) -> Any:
        own = table[(table["dataset"] == dataset) & (table["metric"] == comparison.metric)]
        by_model = own.pivot(index=index, columns="model", values="score")
        return by_model.reindex(columns=[model, baseline]).dropna()

    scores = paired(comparison.scores, ["repeat"])
    gains = sign * (scores[model] - scores[baseline])
    if comparison.outcome is not None:
        without = paired(comparison.jackknife_scores, ["part"])
        parts = without[model] - without[baseline]
        # A row that is tested also trains the other folds' models, which can double the variance.
        variance = 2 * (len(parts) - 1) * parts.var(ddof=0)
        margin = stats.t.ppf((1 + _LEVEL) / 2, len(parts) - 1) * math.sqrt(variance)
        return Gain(scores[baseline].mean(), gains.mean(), float(margin) or math.nan)
    # Equal gains, as from counts on a few rows, do not show that there is no noise.
    if len(gains) < 2 or gains.std() <= 1e-9 * abs(gains.mean()):
        return Gain(scores[baseline].mean(), gains.mean(), math.nan)

    sizes = fits[(fits["dataset"] == dataset) & (fits["model"] == model)]
    tested = sizes["n_test"].sum() / (sizes["n_test"] + sizes["n_train"]).sum()
    of_splits, freedom = gains.var() / len(gains), len(gains) - 1
    of_rows = gains.var() * tested / (1 - tested)
    if comparison.jackknife_scores is not None:
        without = paired(comparison.jackknife_scores, ["repeat", "part"])
        by_split = (without[model] - without[baseline]).groupby("repeat")
        spare = by_split.size() - 1
        if spare.any():
            of_rows = tested * (spare * by_split.var(ddof=0))[spare > 0].mean()
            # Splits that share test rows measure much the same thing.
            rows_freedom = spare.sum() / (1 + tested * (len(spare) - 1))
            weights = of_splits**2 / freedom + of_rows**2 / rows_freedom
            freedom = (of_splits + of_rows) ** 2 / weights  # Satterthwaite's.
    quantile = stats.t.ppf(1 - (1 - _LEVEL) / 2 / tried, freedom)
    margin = float(quantile * math.sqrt(of_splits + of_rows))
    return Gain(scores[baseline].mean(), gains.mean(), margin)


def verdict(comparison: Comparison, name: str | None = None, dataset: str | None = None) -> str:
    """A few plain sentences on whether sharing between tasks helped on one data set.

    Sharing helped only if the model beats every baseline; otherwise the text names the baseline to
    use, unless the model gives intervals. Other paragraphs say whether combining the views helped,
    and whether trees did better.

    Parameters
    ----------
    comparison : the result of `compare`, with its baselines
        The held-out scores.
    name : str, optional
        The model to judge. By default the best, with the interval widened for that choice.
    dataset : str, optional
        By default the first.
    """
    found = verdicts(comparison, dataset, name).values()
    return "\n\n".join(f"{own.headline} {own.detail}" for own in found)


def verdicts(comparison: Comparison, dataset: Any, name: Any = None) -> dict[str, Verdict]:
    """The answers to the questions that apply, by question."""
    scores = _Scores(comparison.relevant, dataset)
    names = scores.means.index if name is None else [one_of(name, scores.means.index, "model")]
    models = [name for name in names if name not in comparison.baselines]
    # What another library's model shares is unknown, so it is judged only if there is no other.
    models = [name for name in models if scores.family(name)] or models
    on_trees = _on_trees(scores, models)
    if LINEAR in scores.means:  # What an ensemble gains beyond this member is not from sharing.
        models = [LINEAR]
    found = {SHARING: _on_sharing(scores, models)}
    if BEST_VIEW in scores.baselines and scores.defined(models) and scores.defined([BEST_VIEW]):
        on_views = {VIEWS: _on_views(scores, models)}
        if scores.has_sites:  # Sharing is their first question.
            found |= on_views
        elif found[SHARING].headline == NOT_TESTED or (
            scores.one_view_leads and on_views[VIEWS].tone != "good"
        ):
            found = on_views  # There is nothing to share, or both would report the same loss.
        else:
            found = on_views | found
    return found | on_trees


class _Scores:
    """One data set of a comparison."""

    def __init__(self, comparison: Comparison, dataset: Any) -> None:
        self._comparison = comparison
        self._dataset = one_of(dataset, comparison.means.index, "dataset")
        self._fits, tasks = (
            table[table["dataset"] == self._dataset]
            for table in (comparison.fits, comparison.task_scores)
        )
        self.means = comparison.means.loc[self._dataset, self._fits["model"].unique()]
        # Trees are no simpler, and have a question of their own.
        self.has_trees = TREES in comparison.baselines and TREES in self.means
        self.baselines = [n for n in comparison.baselines if n in self.means and n != TREES]
        self.n_tasks, self.holdout = tasks["task"].nunique(), comparison.holdout
        self.metric, self.sign = metric_label(comparison.metric), METRICS[comparison.metric].sign
        self._format = column_format(self.means.to_numpy())
        self.richer = comparison.richer
        self.has_sites = bool({IGNORE_TASK, TASK_MEANS} & set(self.baselines)) and self.n_tasks > 1
        self.one_view_leads = self.defined(self.baselines)[:1] == [BEST_VIEW]

    def family(self, name: Any) -> str:
        """In lower case, and empty for another library's model. Without a record, its name."""
        family = self._comparison.model_types.get(name, name) or ""
        return "".join(filter(str.isalpha, str(family))).lower()

    def defined(self, names: list[Any]) -> list[Any]:
        """Those that have a score, best first."""
        means = self.sign * self.means[names].dropna()
        return means.sort_values(ascending=False, kind="stable").index.tolist()

    def gain(self, model: Any, other: Any, tried: int = 1) -> Gain:
        return gain(self._comparison, self._dataset, model, other, tried)

    def show(self, name: Any) -> str:
        return self._format(self.means[name])

    def opening(self, name: Any, tried: int = 1) -> str:
        who = name if tried == 1 else f"{name}, the best of {tried} models,"
        who = f"the {name}" if name == LINEAR else who
        where = "whole tasks" if self.holdout == "tasks" else "rows"
        direction = "higher" if self.sign > 0 else "lower"
        return (
            f"On {where} that were kept out of training, {who} scored {self.show(name)} in "
            f"{self.metric} ({direction} is better)"
        )

    def best_view(self) -> str:
        """A remark on which view was chosen."""
        fits = self._fits[self._fits["model"] == BEST_VIEW]
        views = Counter(params["view"] for params in fits.get("params", ()))
        if not views:
            return ""
        view = views.most_common(1)[0][0]
        return f" ({'' if len(views) == 1 else 'most often '}{view_name(view)})"

    def caution(self, names: list[Any]) -> str:
        if self._fits.loc[self._fits["model"].isin(names), "converged"].all():
            return ""
        return " Some of these fits stopped short of their tolerance, which may bias the scores."


def _on_sharing(scores: _Scores, models: list[Any]) -> Verdict:
    if scores.n_tasks < 2:
        return _not_tested("There is only one task, so there is nothing to share between tasks.")
    if not {INDEPENDENT, POOLED, IGNORE_TASK}.intersection(scores.baselines):
        return _not_tested("The comparison has no baseline to set the models against.")
    # These two penalties treat each task alone, as without sites most of an ensemble does.
    alone = ["ridge", "elasticnet", *["ensemble"] * (not scores.has_sites)]
    sharing = [name for name in models if scores.family(name) not in alone]
    if not sharing:
        return _not_tested("No model here shares part of what it learns between tasks.")
    if not scores.defined(sharing) or not scores.defined(scores.baselines):
        return _not_tested(f"The {scores.metric} is undefined on so few held-out rows.")

    name, (rival, *others) = scores.defined(sharing)[0], scores.defined(scores.baselines)
    found, words = scores.gain(name, rival, len(sharing)), BASELINE_WORDS[rival]
    best = "the best of the simpler approaches, which is " if others else ""
    detail = (
        f"{scores.opening(name, len(sharing))}, against {scores.show(rival)} for {best}{words}. "
        f"{_explain(found)}"
    )
    if INDEPENDENT in others and found.finding != "better":
        leads = scores.gain(name, INDEPENDENT, len(sharing)).finding == "better"
        detail += f" It clearly beat {BASELINE_WORDS[INDEPENDENT]}." * leads
    if found.finding != "better":
        detail += _advice(scores, name, found, rival)
    headline = _headline(found, "sharing", words)
    has_trees = scores.family(name) == "ensemble"
    is_richer = has_trees or (name in scores.richer and rival not in scores.richer)
    if found.finding == "better" and is_richer:
        headline = "The model beat the simpler ones, but perhaps not by sharing."
        terms = "trees" if has_trees else "groupings, curves or interactions"
        detail += f" It also has {terms}, which that baseline lacks."
    return Verdict(
        headline, detail + scores.caution([name, rival]), _TONES.get(found.finding, "unclear")
    )


def _on_views(scores: _Scores, models: list[Any]) -> Verdict:
    name = scores.defined(models)[0]
    found = scores.gain(name, BEST_VIEW, len(models))
    detail = (
        f"{scores.opening(name, len(models))}, against {scores.show(BEST_VIEW)} for a linear "
        f"model of the best single view{scores.best_view()}. {_explain(found)}"
    )
    headline = _headline(found, "combining the views", BASELINE_WORDS[BEST_VIEW])
    tone = _TONES.get(found.finding, "unclear")
    if found.finding != "better" and scores.one_view_leads and not scores.has_sites:
        detail += _advice(scores, name, found, BEST_VIEW)
    # A model may owe its lead to sharing between sites. Two ridge models differ only in the views.
    may_owe = found.finding == "better" and scores.has_sites and INDEPENDENT in scores.baselines
    if may_owe and scores.gain(INDEPENDENT, BEST_VIEW).mean <= 0:
        headline, tone = "There is no clear evidence that combining the views helped.", "unclear"
        detail += (
            " But the gain may come from sharing between tasks, since the same linear model did no "
            f"better on all views ({scores.show(INDEPENDENT)})."
        )
    return Verdict(headline, detail + scores.caution([name, BEST_VIEW]), tone)


def _on_trees(scores: _Scores, models: list[Any]) -> dict[str, Verdict]:
    """Only where they clearly lead."""
    if not scores.has_trees or not scores.defined(models):
        return {}
    name = scores.defined(models)[0]
    if (found := scores.gain(name, TREES)).finding != "worse":
        return {}
    detail = f"{scores.opening(name)}, against {scores.show(TREES)} for trees. {_explain(found)}"
    if scores.family(name) != "ensemble":
        detail += " The ensemble blends trees with a linear model, and keeps that model's effects."
    return {TREES_AHEAD: Verdict("Boosted trees predicted better.", detail, "bad")}


def _headline(found: Gain, what: str, rival: str) -> str:
    behind = f": {rival} scored better" if found.mean < 0 else ""
    return {
        "better": f"{what.capitalize()} helped.",
        "worse": f"{what.capitalize()} did not help: {rival} did better.",
        "same": f"{what.capitalize()} made next to no difference.",
        "unclear": f"There is no clear evidence that {what} helped{behind}.",
        "unknown": f"These splits cannot tell whether {what} helped.",
    }[found.finding]


def _advice(scores: _Scores, name: Any, found: Gain, baseline: str) -> str:
    if scores.family(name) == "hierarchical":
        return " That concerns prediction alone: keep this model for its effects and intervals."
    if name == LINEAR or scores.family(name) == "ensemble":
        return ""
    start = "Use" if found.mean <= 0 else "On this evidence you may as well use"
    return f" {start} the baseline {baseline!r}, which is simpler."


def _explain(found: Gain) -> str:
    if found.mean == 0 and found.finding == "same":
        return "The scores are equal."
    kind, size = "gain" if found.mean > 0 else "shortfall", abs(found.mean)
    start = f"That is a {kind} of {number(size, 2)}"
    if math.isnan(found.margin):
        return f"{start}, but there are too few distinct splits to set it against chance."
    chance = ", which chance could explain" if found.finding == "unclear" else ""
    low, high = (number(size + side * found.margin, 2) for side in (-1, 1))
    return f"{start}{chance} ({_LEVEL:.0%} interval: {low} to {high})."


def _not_tested(reason: str) -> Verdict:
    return Verdict(NOT_TESTED, reason)

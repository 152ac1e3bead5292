"""Whether sharing helped: an interval for each difference of scores, and the words for it."""

import math
from dataclasses import dataclass
from typing import Any

from scipy import stats

from polytask.metrics._formulas import METRICS
from polytask.model_selection import Comparison
from polytask.plot._comparison import one_of
from polytask.plot._style import metric_label
from polytask.report._blocks import Verdict, column_format, number

INDEPENDENT, POOLED = "independent", "pooled"

# A difference within this share of the baseline's score is as good as none, however steady.
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Gain:
    """A model's lead over a baseline on the same splits. Positive is better, for errors too."""

    score: float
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

    @property
    def interval(self) -> str:
        if math.isnan(self.margin):
            return "–"
        return f"{number(self.mean - self.margin, 2)} to {number(self.mean + self.margin, 2)}"


def gain(comparison: Comparison, dataset: Any, model: Any, baseline: Any, tried: int = 1) -> Gain:
    """Nadeau and Bengio's corrected t interval at 95%, widened for `tried` models (Bonferroni).

    Splits of one data set share rows, so their scores are correlated and the plain t interval is
    far too narrow. The correction adds n_test / n_train to the variance's factor 1 / repeats.
    """
    scores, fits = comparison.scores, comparison.fits
    own = scores[(scores["dataset"] == dataset) & (scores["metric"] == comparison.metric)]
    table = own.pivot(index="repeat", columns="model", values="score")
    paired = table[[model, baseline]].dropna()
    differences = METRICS[comparison.metric].sign * (paired[model] - paired[baseline])
    sizes = fits[(fits["dataset"] == dataset) & (fits["model"] == model)]
    count, margin = len(differences), math.nan
    # Equal differences, as from counts on a few rows, do not show that there is no noise.
    if count > 1 and differences.std() > 1e-9 * abs(differences.mean()):
        factor = 1 / count + sizes["n_test"].mean() / sizes["n_train"].mean()
        quantile = stats.t.ppf(1 - 0.025 / tried, count - 1)
        margin = float(quantile * differences.std() * math.sqrt(factor))
    return Gain(paired[model].mean(), paired[baseline].mean(), differences.mean(), margin)


def verdict(comparison: Comparison, name: str | None = None, dataset: str | None = None) -> str:
    """A few plain sentences on whether sharing helped on one data set.

    Parameters
    ----------
    comparison : the result of `compare`, with its baselines
    name : str, optional
        The model to judge. By default the best, with the interval widened for that choice.
    dataset : str, optional
        By default the first.
    """
    found = judge(comparison, dataset, name)
    return f"{found.headline} {found.detail}"


def judge(comparison: Comparison, dataset: Any, name: Any = None) -> Verdict:
    dataset = one_of(dataset, comparison.means.index, "dataset")
    means, fits = comparison.means.loc[dataset], comparison.fits
    if INDEPENDENT not in means:
        return _not_tested("The comparison has no independent baseline.")
    tasks = comparison.task_scores.loc[comparison.task_scores["dataset"] == dataset, "task"]
    if tasks.nunique() < 2:
        return _not_tested("There is only one task, so there is nothing to share between tasks.")
    names = means.index if name is None else [one_of(name, means.index, "model")]
    sharing = [n for n in names if n not in (INDEPENDENT, POOLED) and not _shares_nothing(n)]
    if not sharing:
        return _not_tested("No model here shares part of what it learns between tasks.")
    metric, sign = metric_label(comparison.metric), METRICS[comparison.metric].sign
    if means[sharing].isna().all() or math.isnan(means[INDEPENDENT]):
        return _not_tested(f"The {metric} is undefined on the held-out rows, which are too few.")

    name = (sign * means[sharing]).idxmax()
    alone = gain(comparison, dataset, name, INDEPENDENT, len(sharing))
    show = column_format([alone.score, alone.baseline_score])
    who = name if len(sharing) == 1 else f"{name}, the best of {len(sharing)} models,"
    detail = (
        f"On held-out rows {who} scored {show(alone.score)} in {metric} "
        f"({'higher' if sign > 0 else 'lower'} is better), against {show(alone.baseline_score)} "
        f"for fitting each task alone. {_explain(alone)}"
    )
    headline, tone = _HEADLINES[alone.finding]
    if POOLED in means and not math.isnan(means[POOLED]):
        pooled = gain(comparison, dataset, name, POOLED, len(sharing))
        detail += (
            f" One set of coefficients for all tasks scored {show(pooled.baseline_score)}, "
            f"{_POOLED_ENDINGS[pooled.finding].format(name)}."
        )
        if pooled.finding == "worse" and alone.finding == "better":
            headline = "Sharing helped, but simply pooling the tasks did better still."
        elif (
            alone.finding != "better"
            and gain(comparison, dataset, POOLED, INDEPENDENT).finding == "better"
        ):
            headline, tone = (
                f"Pooling the tasks helped, but {name} showed no clear gain.",
                "unclear",
            )
    if not fits.loc[
        (fits["dataset"] == dataset) & fits["model"].isin([name, INDEPENDENT, POOLED]), "converged"
    ].all():
        detail += " Some of these fits stopped short of their tolerance, which may bias the scores."
    return Verdict(headline, detail, tone)


_HEADLINES = {
    "better": ("Sharing helped.", "good"),
    "worse": ("Sharing did not help: fitting each task alone was better.", "bad"),
    "same": ("Sharing made next to no difference.", "unclear"),
    "unclear": ("There is no clear evidence that sharing helped.", "unclear"),
    "unknown": ("These splits cannot tell whether sharing helped.", "unclear"),
}
_POOLED_ENDINGS = {
    "better": "clearly worse than {}",
    "worse": "clearly better than {}",
    "same": "practically the same as {}",
    "unclear": "which these rows cannot tell apart from {}",
    "unknown": "which these splits cannot tell apart from {}",
}


def _explain(found: Gain) -> str:
    if found.mean == 0 and found.finding == "same":
        return "The scores are equal."
    size = f"That is {'a gain' if found.mean > 0 else 'a loss'} of {number(abs(found.mean), 2)}"
    if found.finding == "unknown":
        return f"{size}, but there are too few distinct splits to set it against chance."
    chance = ", which chance could explain" if found.finding == "unclear" else ""
    return f"{size}{chance} (95% interval for the gain: {found.interval})."


def _not_tested(reason: str) -> Verdict:
    return Verdict("Sharing was not tested.", reason)


def _shares_nothing(name: Any) -> bool:
    """A comparison keeps names, not models; these two penalties treat each task alone."""
    return "".join(filter(str.isalpha, str(name))).lower() in ("ridge", "elasticnet")

"""Whether sharing and combining views helped, in words."""

import math
from collections import Counter
from typing import Any

from polytask._charts.comparison import one_of
from polytask._charts.words import metric_label, view_name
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
from polytask.report._blocks import Verdict, column_format, number
from polytask.report._gains import LEVEL, Gain, Scores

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
    CONSTANT: "predicting the overall mean or rate",
}

_TONES = {"better": "good", "worse": "bad"}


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
    found = verdicts(Scores(comparison, dataset), name).values()
    return "\n\n".join(f"{own.headline} {own.detail}" for own in found)


def verdicts(scores: Scores, name: Any = None) -> dict[str, Verdict]:
    """The answers to the questions that apply, by question."""
    names = scores.models if name is None else [one_of(name, scores.models, "model")]
    models = [name for name in names if name not in scores.baselines]
    # What another library's model shares is unknown, so it is judged only if there is no other.
    models = [name for name in models if _family(scores, name)] or models
    on_trees = _on_trees(scores, models)
    if LINEAR in scores.means:  # What an ensemble gains beyond this member is not from sharing.
        models = [LINEAR]
    found = {SHARING: _on_sharing(scores, models)}
    if BEST_VIEW in scores.baselines and scores.ranked(models) and scores.ranked([BEST_VIEW]):
        on_views = {VIEWS: _on_views(scores, models)}
        if _has_sites(scores):  # Sharing is their first question.
            found |= on_views
        elif found[SHARING].headline == NOT_TESTED or (
            _rivals(scores)[:1] == [BEST_VIEW] and on_views[VIEWS].tone != "good"
        ):
            found = on_views  # There is nothing to share, or both would report the same loss.
        else:
            found = on_views | found
    return found | on_trees


def _rivals(scores: Scores) -> list[Any]:
    """Best first. Trees are no simpler, and have a question of their own."""
    return scores.ranked(name for name in scores.baselines if name != TREES)


def _has_sites(scores: Scores) -> bool:
    return bool({IGNORE_TASK, TASK_MEANS} & set(scores.baselines)) and scores.n_tasks > 1


def _family(scores: Scores, name: Any) -> str:
    """In lower case, and empty for another library's model. Without a record, its name."""
    family = scores.comparison.model_types.get(name, name) or ""
    return "".join(filter(str.isalpha, str(family))).lower()


def _on_sharing(scores: Scores, models: list[Any]) -> Verdict:
    if scores.n_tasks < 2:
        return _not_tested("There is only one task, so there is nothing to share between tasks.")
    if not {INDEPENDENT, POOLED, IGNORE_TASK}.intersection(scores.baselines):
        return _not_tested("The comparison has no baseline to set the models against.")
    # These two penalties treat each task alone, as without sites most of an ensemble does.
    alone = ["ridge", "elasticnet", *["ensemble"] * (not _has_sites(scores))]
    sharing = [name for name in models if _family(scores, name) not in alone]
    if not sharing:
        return _not_tested("No model here shares part of what it learns between tasks.")
    if not scores.ranked(sharing) or not _rivals(scores):
        return _not_tested(
            f"The {metric_label(scores.metric)} is undefined on so few held-out rows."
        )

    name, (rival, *others) = scores.ranked(sharing)[0], _rivals(scores)
    found, words = scores.gain(name, rival, len(sharing)), BASELINE_WORDS[rival]
    best = "the best of the simpler approaches, which is " if others else ""
    detail = (
        f"{_opening(scores, name, len(sharing))}, against {_show(scores, rival)} for {best}"
        f"{words}. {_explain(found)}"
    )
    if INDEPENDENT in others and found.finding != "better":
        leads = scores.gain(name, INDEPENDENT, len(sharing)).finding == "better"
        detail += f" It clearly beat {BASELINE_WORDS[INDEPENDENT]}." * leads
    if found.finding != "better":
        detail += _advice(scores, name, found, rival)
    headline, tone = _headline(found, "sharing", words), _TONES.get(found.finding, "unclear")
    has_trees = _family(scores, name) == "ensemble"
    is_richer = has_trees or (
        name in scores.comparison.richer and rival not in scores.comparison.richer
    )
    if found.finding == "better" and is_richer:
        headline, tone = "The model beat the simpler ones, but perhaps not by sharing.", "unclear"
        terms = "trees" if has_trees else "groupings, curves or interactions"
        detail += f" It also has {terms}, which that baseline lacks."
    return Verdict(headline, detail + _caution(scores, [name, rival]), tone)


def _on_views(scores: Scores, models: list[Any]) -> Verdict:
    name = scores.ranked(models)[0]
    found = scores.gain(name, BEST_VIEW, len(models))
    detail = (
        f"{_opening(scores, name, len(models))}, against {_show(scores, BEST_VIEW)} for a linear "
        f"model of the best single view{_best_view(scores)}. {_explain(found)}"
    )
    headline = _headline(found, "combining the views", BASELINE_WORDS[BEST_VIEW])
    tone = _TONES.get(found.finding, "unclear")
    if found.finding != "better" and _rivals(scores)[:1] == [BEST_VIEW] and not _has_sites(scores):
        detail += _advice(scores, name, found, BEST_VIEW)
    # A model may owe its lead to sharing between sites. Two ridge models differ only in the views.
    may_owe = found.finding == "better" and _has_sites(scores) and INDEPENDENT in scores.baselines
    if may_owe and scores.gain(INDEPENDENT, BEST_VIEW).mean <= 0:
        headline, tone = "There is no clear evidence that combining the views helped.", "unclear"
        detail += (
            " But the gain may come from sharing between tasks, since the same linear model did no "
            f"better on all views ({_show(scores, INDEPENDENT)})."
        )
    return Verdict(headline, detail + _caution(scores, [name, BEST_VIEW]), tone)


def _on_trees(scores: Scores, models: list[Any]) -> dict[str, Verdict]:
    """Only where they clearly lead."""
    if TREES not in scores.baselines or not scores.ranked(models):
        return {}
    name = scores.ranked(models)[0]
    if (found := scores.gain(name, TREES)).finding != "worse":
        return {}
    detail = (
        f"{_opening(scores, name)}, against {_show(scores, TREES)} for trees. {_explain(found)}"
    )
    if _family(scores, name) != "ensemble":
        detail += " The ensemble blends trees with a linear model, and keeps that model's effects."
    return {TREES_AHEAD: Verdict("Boosted trees predicted better.", detail, "bad")}


def _show(scores: Scores, name: Any) -> str:
    return column_format(scores.means.values())(scores.means[name])


def _opening(scores: Scores, name: Any, tried: int = 1) -> str:
    who = name if tried == 1 else f"{name}, the best of {tried} models,"
    who = f"the {name}" if name == LINEAR else who
    where = "whole tasks" if scores.comparison.holdout == "tasks" else "rows"
    return (
        f"On {where} that were kept out of training, {who} scored {_show(scores, name)} in "
        f"{metric_label(scores.metric)} ({'higher' if scores.sign > 0 else 'lower'} is better)"
    )


def _best_view(scores: Scores) -> str:
    """A remark on which view was chosen."""
    fits = (fit for fit in scores.fits if fit.model == BEST_VIEW and hasattr(fit, "params"))
    if not (views := Counter(fit.params["view"] for fit in fits)):
        return ""
    return f" ({'most often ' * (len(views) > 1)}{view_name(views.most_common(1)[0][0])})"


def _caution(scores: Scores, names: list[Any]) -> str:
    if all(fit.converged for fit in scores.fits if fit.model in names):
        return ""
    return " Some of these fits stopped short of their tolerance, which may bias the scores."


def _headline(found: Gain, what: str, rival: str) -> str:
    behind = f": {rival} scored better" if found.mean < 0 else ""
    return {
        "better": f"{what.capitalize()} helped.",
        "worse": f"{what.capitalize()} did not help: {rival} did better.",
        "same": f"{what.capitalize()} made next to no difference.",
        "unclear": f"There is no clear evidence that {what} helped{behind}.",
        "unknown": f"These splits cannot tell whether {what} helped.",
    }[found.finding]


def _advice(scores: Scores, name: Any, found: Gain, baseline: str) -> str:
    if _family(scores, name) == "hierarchical":
        return " That concerns prediction alone: keep this model for its effects and intervals."
    if name == LINEAR or _family(scores, name) == "ensemble":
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
    return f"{start}{chance} ({LEVEL:.0%} interval: {low} to {high})."


def _not_tested(reason: str) -> Verdict:
    return Verdict(NOT_TESTED, reason)

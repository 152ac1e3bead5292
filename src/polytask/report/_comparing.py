"""The comparison that a fit's page makes when it is given none."""

from typing import Any

from sklearn.base import clone

from polytask._errors import InputError
from polytask._estimators.protocol import final_estimator, is_ours
from polytask.metrics._formulas import choose_metric
from polytask.model_selection import Comparison, MultiTaskSearchCV, compare
from polytask.model_selection._compare import default_scoring
from polytask.report._subject import Subject

# They mean something else there.
_NOT_FOR_AGILE = {"tol", "max_iter", "threshold"}


def compare_as_fitted(
    subject: Subject, name: str, scoring: str | None, options: dict[str, Any]
) -> Comparison:
    metrics = _metric_names(subject, scoring)
    models = {name: _as_fitted(subject.model, metrics[0])}
    return compare(models, {"data": subject.data}, scoring=metrics, **options)


def _metric_names(subject: Subject, scoring: str | None) -> list[str]:
    """The metric that decides, then the others that a reader will look for."""
    default = default_scoring(subject.classifies, [subject.data])
    searched = getattr(subject.model, "scoring_", None)
    scoring = scoring or (searched if isinstance(searched, str) else default)
    others = ["mse", "r2_pooled" if subject.schema.is_long else "r2"]
    if subject.classifies:
        others = ["auc", "accuracy", "f1_macro"]
    return list(dict.fromkeys([choose_metric(scoring, subject.classifies).name, *others]))


def _as_fitted(model: Any, scoring: str) -> MultiTaskSearchCV:
    """An unfitted copy that `compare` will tune only as far as the user did."""
    if isinstance(model, MultiTaskSearchCV):
        # Splits given by row number are those of all rows, and mean nothing on a part of them.
        folds = model.cv if isinstance(model.cv, int) or hasattr(model.cv, "split") else 5
        return clone(model).set_params(cv=folds)
    if not is_ours(final_estimator(clone(model))):
        raise InputError(
            "Held-out scores need a polytask estimator, a Pipeline that ends in one, or a "
            "MultiTaskSearchCV around either. For another search, pass comparison."
        )
    return MultiTaskSearchCV(clone(model), {}, scoring=scoring, tune_thresholds=False)

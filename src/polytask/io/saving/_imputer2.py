"""`ViewImputer` in format 2, which held its regressions as three attributes."""

from polytask._data.imputation import Imputation
from polytask.io.saving._classes import Values

_MOVED = ("components", "products", "counts")


def current_imputer_state(fitted: Values) -> Values:
    if "components" not in fitted:
        return fitted
    # It solves them when it fills a view, so it keeps the rule that chose their strengths.
    components, products, counts = (fitted[key] for key in _MOVED)
    imputation = Imputation([*fitted["views_"].values()], components, products, counts, df_cost=1.0)
    return {key: fitted[key] for key in fitted if key not in _MOVED} | {"imputation": imputation}

"""Users' names and the metrics' as text."""

from typing import Any

from polytask._data.schema import Schema

_METRIC_LABELS = {
    "auc": "AUC",
    "auc_pooled": "AUC over all rows",
    "brier": "Brier score",
    "f1_macro": "macro F1",
    "f1_micro": "micro F1",
    "mse": "mean squared error",
    "nmse": "normalised squared error",
    "r2": "R²",
    "r2_pooled": "R² over all rows",
}


def plain(name: Any) -> str:
    """A name as text. Whole-number classes come as floats when y holds NaN, and lose their ".0"."""
    if isinstance(name, tuple):  # A site and a target.
        return ": ".join(map(plain, name))
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def shortened(name: Any, limit: int) -> str:
    """On one line. Related names tend to differ at the start or at the end, so the middle goes."""
    text = "".join(c if c.isprintable() else " " for c in plain(name))
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2 - 1) :]}"


def view_name(view: Any) -> str:
    return view if isinstance(view, str) else f"view {view}"


def task_noun(schema: Schema) -> str:
    return "task" if schema.coding.classes is None or schema.is_long else "class"


def metric_label(name: str) -> str:
    return _METRIC_LABELS.get(name, name.replace("_", " "))


def task_metric_label(name: str) -> str:
    """Within one task, nothing is pooled or averaged."""
    return "F1" if name.startswith("f1") else metric_label(name.removesuffix("_pooled"))

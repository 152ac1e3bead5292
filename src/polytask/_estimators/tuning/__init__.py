"""Choosing strengths by cross-validation, for `fit` and for `MultiTaskSearchCV` alike."""

"""Penalties for `MultiTaskClassifier` and `MultiTaskRegressor`."""

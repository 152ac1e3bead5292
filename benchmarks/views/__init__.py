"""Few labels in many views: accuracy, missing views, stable features and scale."""

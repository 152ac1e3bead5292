"""Array machinery that knows nothing of models."""

"""One file a model: validate, assemble a solver, and name its results."""

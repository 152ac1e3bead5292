"""The experiments of the two papers. docs/replications.md gives protocols and results."""

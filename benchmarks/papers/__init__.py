"""The experiments of the two papers. docs/experiments.md gives their protocols and results."""

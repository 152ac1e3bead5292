"""One algorithm a file. Solvers see arrays and penalties, and nothing of scikit-learn."""

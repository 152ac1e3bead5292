"""AGILE's objective and its two solvers.

W and H are T x d and already divided by V, so that they sum to the coefficients. A(w), the views'
predictions on the agreement rows, is T x V x m. Tasks with like numbers of rows form a stack, and
whatever has a row for an axis is a list with one array a stack.

`stacks`, `data` and `objective` state the whole problem. `working_set` picks the features and views
that may be non-zero, and `splitting` solves the `subproblem` on those, with step sizes from `rhos`
and a linear solve from `direct` or `iterative`. `paper` is the published algorithm.
"""

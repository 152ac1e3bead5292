"""AGILE's objective and its two solvers.

W and H are T x d and already divided by V, so that they sum to the coefficients. A(w), the views'
predictions on the agreement rows, is T x V x m. Tasks with like numbers of rows form a stack, and
whatever has a row for an axis is a list with one array a stack.

`stacks`, `data` and `objective` state the whole problem. `working_set` picks the features and views
that may be non-zero, a `form` states the problem on those, and `splitting` solves it, with a linear
solve from `direct` or `iterative`. `units`, `rhos` and `stiff` set its step sizes. `paper` is the
published algorithm.
"""

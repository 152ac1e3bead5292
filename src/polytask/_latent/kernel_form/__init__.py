"""ViewRidge's form of the Gaussian model, which works on kernels and so suits wide data.

`prior` states the kernels, `blocks` arranges the labelled rows, `likelihood` learns the kernels'
weights, `ridge` finds the coefficients, and `fitting` runs those steps. `missing` scores rows that
lack a view.
"""

"""AGILE's objective, the forms that its data can take, and its two solvers.

Features are ordered so that each view is a slice. W and H are T x d; A(w), the views'
predictions on the agreement rows, is T x V x m.
"""

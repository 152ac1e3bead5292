"""Ridge regression whose prior is learnt by marginal likelihood.

`prior` states the prior's terms, `blocks` arranges the labelled rows, `likelihood` learns the
terms' weights, `posterior` finds the coefficients, and `calibration` turns scores into log odds.
"""

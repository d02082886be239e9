"""The time-shift model.

`model` is the estimator, and `fit` all that it learned. `parameters` states the model,
from a curve of `curves` and a likelihood term of `noise`. `quadrature` integrates over a
subject's random effects, `likelihood` differentiates the result, `fitting` maximises it,
and `posterior` and `forecasts` answer questions about subjects. `scores` and `points`
are the two kinds of `population`; the second reduces any manifold to scores.
"""

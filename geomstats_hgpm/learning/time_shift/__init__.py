"""Solvers of the time-shift model.

`model` states it, `quadrature` integrates over a subject's random effects,
`likelihood` differentiates the result, `fitting` maximises it, and `posterior` answers
questions about subjects. `curved` reduces data on any manifold to one score.
"""

"""Estimators: they check the input, call the solvers and hold the results."""

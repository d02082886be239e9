"""Permutation tests, the bootstrap, model choice and diagnostics."""

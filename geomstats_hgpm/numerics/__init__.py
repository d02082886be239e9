"""Solvers, as plain functions of arrays and a geometry."""

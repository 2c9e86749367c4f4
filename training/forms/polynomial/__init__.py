"""Fitting polynomials by least squares."""

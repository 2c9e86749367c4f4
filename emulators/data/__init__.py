"""Ensembles, labels, units, atomic writes and errors."""

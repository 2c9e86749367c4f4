"""Fitting Gaussian processes: hyperparameters, inducing rows, weights and components."""

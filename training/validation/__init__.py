"""Cross-validation folds, leakage and outlier detection, metrics and prediction intervals."""

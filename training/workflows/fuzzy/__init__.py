"""`emulith fuzzy`: fit, validate and project the fuzzy climate model."""

from training.workflows.fuzzy.workflow import FuzzyResult, fuzzy

__all__ = ["FuzzyResult", "fuzzy"]

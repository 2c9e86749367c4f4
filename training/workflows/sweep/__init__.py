"""The `sweep` command: reading its data, running it, and tracking its results."""

from training.workflows.sweep.workflow import sweep

__all__ = ["sweep"]

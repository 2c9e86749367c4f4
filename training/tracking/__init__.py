"""Records of what was run, in MLflow. Only a child process imports MLflow itself."""

from training.tracking.commands import log_command
from training.tracking.writer import open_run_writer

__all__ = ["log_command", "open_run_writer"]

"""Running a model: prediction, stepping, derivatives and region maps."""

"""One task's targets and the feature columns that they use, renumbered from zero."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from emulators.model.forward import FittedModel, ForwardPass
from emulators.model.outputs import Outputs
from emulators.model.stack import ModelStack
from training.sweeps.feature_spec import FeatureSpec


@dataclass(frozen=True, eq=False)
class TargetSubset:
    """A view of `spec` whose arrays do not grow with the targets outside it.

    Attributes:
        spec: The inputs and outputs of the full emulator.
        target_indices: The subset's targets, as indices into `spec.outputs.targets`.
    """

    spec: FeatureSpec
    target_indices: np.ndarray

    @cached_property
    def column_indices(self) -> np.ndarray:
        """The columns of `spec.features` that the targets use, in ascending order."""
        input_maps = {self.spec.input_maps[target] for target in self.target_indices}
        return np.unique(np.hstack([input_map.columns for input_map in input_maps]))

    @cached_property
    def features(self) -> np.ndarray:
        """The transformed inputs in `column_indices`, [year, scenario, column]."""
        if len(self.column_indices) == self.spec.features.shape[-1]:
            return self.spec.features
        return self.spec.features[..., self.column_indices]

    @cached_property
    def outputs(self) -> Outputs:
        """The targets, with their units and bounds."""
        outputs = self.spec.outputs
        return Outputs(tuple(outputs.targets[i] for i in self.target_indices), outputs.sectors)

    def find_columns(self, spec_columns: np.ndarray) -> np.ndarray:
        """Convert indices into `spec.features` to indices into `features`."""
        return np.searchsorted(self.column_indices, spec_columns)

    def restore_indices(self, stack: ModelStack) -> ModelStack:
        """Renumber the targets and columns of `stack`, fitted on this subset, as in `spec`."""
        input_map = replace(stack.input_map, columns=self.column_indices[stack.input_map.columns])
        return replace(stack, input_map=input_map, targets=self.target_indices[stack.targets])

    def predict(
        self,
        models: Sequence[FittedModel],
        features: np.ndarray,
        scenarios: np.ndarray | None = None,
    ) -> np.ndarray:
        """Run the forward pass of models that were fitted on this subset.

        Args:
            models: The models whose sum emulates the targets.
            features: Transformed inputs in the years of `spec`, [year, scenario, column].
            scenarios: The ensemble's index of each run, whose memory then starts in its own first
                year. By default, memory starts in the first year of `spec`.

        Returns:
            Values [target, scenario, impact year], clipped to their bounds unless non-finite.
        """
        grid, outputs = self.spec.grid, self.outputs
        forward_pass = ForwardPass(models, len(outputs.targets), outputs.bounds, outputs.totals)
        compute_runs = partial(forward_pass.compute_runs, preserve_nonfinite=True)
        if scenarios is None or grid.start_indices is None:
            return compute_runs(features, step_indices=grid.year_indices)
        values = grid.apply_from_start(lambda runs: compute_runs(runs).T, features, scenarios)
        return values[grid.year_indices].T

"""`EmulatorModel`: the data of a fitted emulator, and its forward pass."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

from emulators.data.ensemble import Target
from emulators.model.forward import ForwardPass
from emulators.model.inputs import Inputs
from emulators.model.outputs import Outputs
from emulators.model.range_checks import RangeChecks, build_range_checks
from emulators.model.ranges import TrainingRange
from emulators.model.relative_variance import RelativeVariance
from emulators.model.stack import ModelStack
from emulators.model.timeline import Timeline


@dataclass(frozen=True, eq=False, repr=False)
class EmulatorModel:
    """Everything that a `.emu` file stores: input transforms, weighted stacks and output bounds.

    Attributes:
        inputs: The drivers, with their units and transforms.
        stacks: The fitted models, whose values are summed.
        outputs: The targets, with their units, bounds and prediction intervals.
        training_range: The range of the transformed inputs in training.
        first_year: The first year of the training drivers.
        time_step: The number of years between time steps.
        card: The provenance and the cross-validated scores, as JSON-compatible data.
        has_time_axis: Whether the training data had years. If not, no year is out of range.
        history_labels: The `history` option of the training data: for each label, the value that
            marks a historical run. None is the default rule.
        latest_start_year: The first time step of the training run that starts last. A run may
            start that late without earlier history. None is `first_year`.
        range_checks: The checks behind `in_range`. They are derived from the other fields, also by
            `dataclasses.replace`, unless `inherited_checks` passes those of a larger model.
    """

    inputs: Inputs
    stacks: tuple[ModelStack, ...]
    outputs: Outputs
    training_range: TrainingRange
    first_year: int
    time_step: int
    card: Mapping[str, Any] = field(default_factory=dict)
    has_time_axis: bool = True
    history_labels: Mapping[str, str] | None = None
    latest_start_year: int | None = None
    range_checks: RangeChecks = field(init=False)
    _: KW_ONLY
    inherited_checks: InitVar[RangeChecks | None] = None

    def __post_init__(self, inherited_checks: RangeChecks | None) -> None:
        training_range = self.training_range
        if not self.has_time_axis:
            training_range = replace(training_range, years=None, target_years={})
        checks = inherited_checks or build_range_checks(
            self.stacks, self.outputs, training_range, self.timeline
        )
        object.__setattr__(self, "range_checks", checks)

    def __repr__(self) -> str:
        title = f"{type(self).__name__} {self.card.get('name', '')}"
        return f"<{title}: {', '.join(self.inputs.column_slices)} -> {len(self.targets)} targets>"

    @classmethod
    def from_model(cls, model: EmulatorModel) -> Self:
        """Return an instance of this class that shares the data of `model`."""
        arguments = {item.name: getattr(model, item.name) for item in fields(model) if item.init}
        return cls(**arguments, inherited_checks=model.range_checks)

    @property
    def targets(self) -> list[Target]:
        """The (sector, region) of each value that `step` returns."""
        return list(self.outputs.targets)

    @property
    def regions(self) -> dict[str, tuple[str, ...]]:
        """For each regional input, the order of its regions in an array."""
        return {v.name: v.regions for v in self.inputs.variables if v.regions}

    @cached_property
    def timeline(self) -> Timeline:
        """The time steps, and how many earlier ones a value depends on."""
        lookback_steps = max(stack.lookback_steps for stack in self.stacks)
        return Timeline(self.first_year, self.time_step, lookback_steps, self.latest_start_year)

    @cached_property
    def forward_pass(self) -> ForwardPass[ModelStack]:
        """The function from the result of `Inputs.transform` to the targets' values."""
        outputs = self.outputs
        return ForwardPass(self.stacks, len(outputs.targets), outputs.bounds, outputs.totals)

    @cached_property
    def relative_variance(self) -> RelativeVariance | None:
        """The variance that widens the intervals, or None if they depend on the values alone."""
        intervals = self.outputs.intervals
        if intervals is None or intervals.variance_scale is None:
            return None
        return RelativeVariance.from_models(self.stacks, len(self.outputs.targets))

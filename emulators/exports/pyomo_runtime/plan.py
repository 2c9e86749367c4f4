"""`Plan`: a traced emulator as JSON-compatible data."""

from collections.abc import Sequence
from typing import TypedDict

from numpy.typing import ArrayLike


class ColumnPlan(TypedDict):
    """One input column. Its bounds apply after the transform."""

    label: str
    variable: str
    region: str | None
    category: str | None
    is_static: bool
    has_base_period: bool
    is_log_ratio: bool
    training_bounds: Sequence[float]
    refusal_bounds: Sequence[float]


class CheckPlan(TypedDict):
    """One range check. A violation also flags the next `lookback_years`."""

    label: str
    lookback_years: float
    accepted_bounds: Sequence[float]


class RoutinePlan(TypedDict):
    """A traced function, as instructions that each append one array to a list.

    The list starts with the argument and the state. An instruction has an operation, the indices of
    its operands, and whether its result becomes variables. Constant `i` has the index `~i`.
    """

    instructions: Sequence[tuple[str, Sequence[int], bool]]
    state_shapes: Sequence[tuple[int, ...]]
    result_index: int
    next_state_indices: Sequence[int]


class Plan(TypedDict):
    """Everything that a block needs from an emulator."""

    has_time_axis: bool
    is_recurrent: bool
    first_year: int
    latest_start_year: int
    time_step: int
    lookback_steps: float
    max_gap_years: int
    input_names: Sequence[str]
    columns: Sequence[ColumnPlan]
    checks: Sequence[CheckPlan]
    history_start_year: float
    trained_years: Sequence[float]
    targets: Sequence[Sequence[str]]
    target_coordinates: dict[str, list[float | str]]
    routines: dict[str, RoutinePlan]
    constants: Sequence[ArrayLike]

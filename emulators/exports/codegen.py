"""The parts of code generation that C and Julia have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources

import numpy as np
from numpy.typing import ArrayLike

from emulators.exports.routines import Routine, Routines
from emulators.exports.selection import TargetSelection
from emulators.model.inputs import YEAR
from emulators.model.timeline import MAX_GAP_YEARS
from emulators.ops.tracing import TracedArray

NUMBERS_PER_LINE = 6
# An argument of a traced operation.
type Operand = TracedArray | ArrayLike


class CodeGenerator(ABC):
    """Generates routines with one loop, over the model index `m`, for each stack of models.

    Within the loop, an array has the features of one model.

    Attributes:
        declarations: The declaration of each constant so far.
        variable_names: The variable that stores each node of the current routine.
    """

    def __init__(self) -> None:
        self.declarations: list[str] = []
        self.variable_names: dict[TracedArray, str] = {}
        self._constant_names: dict[object, str] = {}

    @abstractmethod
    def emit_routine(self, routine: Routine) -> str:
        """Return the indented body of the function for `routine`."""

    @abstractmethod
    def emit_declaration(self, name: str, array: np.ndarray) -> str:
        """Return the declaration of the constant `name`."""

    @abstractmethod
    def emit_statements(self, array: TracedArray) -> Iterator[str]:
        """Yield the statements that compute model `m`'s part of `array`."""

    @abstractmethod
    def emit_scatter_add(self, total: TracedArray, loop_body: list[str]) -> Iterator[str]:
        """Yield a loop that runs `loop_body` for each model, and adds its values to `total`."""

    @abstractmethod
    def emit_state_store(self, array: TracedArray, state_index: int) -> str:
        """Return the statement that stores model `m`'s part of `array` in the next state."""

    @abstractmethod
    def emit_state_copy(self, source_index: int, state_index: int) -> str:
        """Return the statement that copies an array of the state to the next state."""

    def declare_constant(self, values: ArrayLike) -> str:
        """Return the name of the constant with `values`, and declare it on first use."""
        array = np.asarray(values)
        signature = array.shape, array.dtype.kind, array.tobytes()
        if signature not in self._constant_names:
            self._constant_names[signature] = name = f"C{len(self._constant_names)}"
            self.declarations.append(self.emit_declaration(name, array))
        return self._constant_names[signature]

    def emit_body(self, routine: Routine) -> Iterator[str]:
        """Yield the statements that compute the nodes of `routine` and store its next state."""
        self.variable_names = {array: f"v{index}" for index, array in enumerate(routine.nodes)}
        loop_body: list[str] = []
        for array in routine.nodes:
            if array.operation == "scatter_add":
                yield from self.emit_scatter_add(array, loop_body)
                loop_body = []
                continue
            lines = list(self.emit_statements(array))
            lines += [
                self.emit_state_store(array, state_index)
                for state_index, state_array in enumerate(routine.next_state)
                if state_array is array
            ]
            if len(array.value) > 1:
                loop_body += lines
            else:
                yield from lines
        for state_index, array in enumerate(routine.next_state):
            if array in routine.state:
                yield self.emit_state_copy(routine.state.index(array), state_index)
            elif array is routine.argument:
                yield self.emit_state_store(array, state_index)


def expand_constant(constant: ArrayLike) -> np.ndarray:
    """Return `constant` with the three axes of a traced array."""
    return np.array(constant, float, ndmin=3)


def downcast_losslessly(array: np.ndarray) -> np.ndarray:
    """Return `array` in single precision if that is exact, which halves a network's digits."""
    if array.dtype.kind == "f" and (np.abs(array) < np.finfo(np.float32).max).all():
        single_precision = array.astype(np.float32)
        return single_precision if np.array_equal(single_precision, array) else array
    return array


def format_numbers(array: np.ndarray, separator: str, suffix: str = "") -> str:
    """Format `array` with the fewest digits that round-trip, and `suffix` after each number."""
    numbers = array.astype(str).ravel().tolist()
    lines = (
        (suffix + separator).join(numbers[start : start + NUMBERS_PER_LINE])
        for start in range(0, len(numbers), NUMBERS_PER_LINE)
    )
    return f"{suffix}{separator.strip()}\n".join(lines) + suffix


def quote_string(text: str) -> str:
    """Return a string literal of C and Julia. Bytes outside a safe set are escaped in octal."""
    escaped = re.sub(rb"[^\w .,%()\[\]|+=-]", lambda byte: b"\\%03o" % ord(byte[0]), text.encode())
    return f'"{escaped.decode()}"'


def indent_lines(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def build_template_values(
    selection: TargetSelection, routines: Routines, generator: CodeGenerator
) -> dict[str, object]:
    """Return the sizes, the constants' names and the function bodies that both templates need."""
    model, variables = selection.emulator, selection.column_variables
    checks = model.range_checks
    constants: dict[str, ArrayLike] = {
        "lookback_steps": [float(model.timeline.lookback_steps)],
        "is_year": [int(variable.name == YEAR) for variable in variables],
        "is_categorical": [int(bool(variable.categories)) for variable in variables],
        "has_base_period": [int(bool(variable.relative_to)) for variable in variables],
        "is_log_ratio": [int(variable.transform == "log_ratio") for variable in variables],
        "accepted_bounds": np.transpose(checks.accepted_bounds),
        "refusal_bounds": np.transpose(model.training_range.refusal_bounds),
        "lookback_years": checks.lookback_years,
        "history_start_year": [float(checks.history_start_year)],
        "trained_years": selection.trained_years,
    }
    return {
        "input_count": len(variables),
        "target_count": len(selection.targets),
        "check_count": len(checks.checks),
        "first_year": model.first_year,
        "latest_start_year": selection.latest_start_year,
        "time_step": model.time_step,
        "max_gap_years": max(MAX_GAP_YEARS, model.time_step),
        **{name: generator.declare_constant(values) for name, values in constants.items()},
        **{name: generator.emit_routine(routine) for name, routine in routines._asdict().items()},
    }


def render_template(template_name: str, values: Mapping[str, object]) -> str:
    """Replace each `{{name}}` in a template, in one pass, so that `values` stay literal."""
    text = (resources.files("emulators.exports") / "templates" / template_name).read_text("utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda match: str(values[match[1]]), text)

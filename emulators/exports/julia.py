"""Exporting an emulator as one Julia module."""

from collections.abc import Iterable, Iterator

import numpy as np

from emulators.exports import codegen
from emulators.exports.codegen import Operand, indent_lines, quote_string
from emulators.exports.header import generate_header
from emulators.exports.routines import Routine, trace_routines
from emulators.exports.selection import TargetSelection
from emulators.ops.tracing import TracedArray

# The other elementwise operations have the same name in Julia.
FUNCTION_NAMES = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "clip": "clamp"}


def generate_source(selection: TargetSelection, name: str) -> str:
    """Return the Julia file of `selection`, whose module is named after `name`."""
    generator, routines = _JuliaGenerator(), trace_routines(selection)
    values = codegen.build_template_values(selection, routines, generator)
    values |= {
        "header": generate_header(selection, "#", first_index=1),
        # The suffix prevents a clash with `Base` or `Main`.
        "module": name.title().replace("_", "").removesuffix("Emulator") + "Emulator",
        "input_names": _format_pairs(selection.emulator.inputs.columns),
        "target_names": _format_pairs(selection.targets),
        "coordinates": ", ".join(
            f"{dimension} = {generator.declare_constant(coordinates)}"
            for dimension, coordinates in selection.numeric_coordinates.items()
        ),
        "memory_shapes": _format_state_shapes(routines.compute_values),
        "check_memory_shapes": _format_state_shapes(routines.compute_check_values),
        "constants": "\n".join(generator.declarations),
    }
    return codegen.render_template("emulator.jl", values)


class _JuliaGenerator(codegen.CodeGenerator):
    """Each statement calls one small function on vectors, which minimises compilation time."""

    def emit_routine(self, routine: Routine) -> str:
        self._routine = routine
        lines = [*self.emit_body(routine), f"return {self._format_vector(routine.result)}"]
        return "\n".join(indent_lines(lines))

    def emit_declaration(self, name: str, array: np.ndarray) -> str:
        # Julia parses a long string far faster than it compiles a long array literal.
        array = codegen.downcast_losslessly(array)
        julia_type = array.dtype.name.title() if array.dtype.kind == "f" else "Int"
        numbers = codegen.format_numbers(array, " ")
        shape = ", ".join(map(str, reversed(array.shape)))
        return f'const {name} = parse_array({julia_type}, "{numbers}", {shape})'

    def emit_statements(self, array: TracedArray) -> Iterator[str]:
        source, *other_arguments = array.arguments
        vector = self._format_vector
        match array.operation, other_arguments:
            case "affine", [weights, bias]:
                matrix = f"{self.declare_constant(weights)}, {_format_model_index(weights)}"
                call = f"apply_affine({vector(source)}, {matrix}, {vector(bias)})"
            case "concatenate", _:
                call = f"vcat({', '.join(map(vector, array.arguments))})"
            case "slice", [start]:
                call = f"take_elements({vector(source)}, {start + 1}:{start + array.shape[-1]})"
            case "take" | "gather", [indices]:
                call = f"take_elements({vector(source)}, {self._format_indices(indices)})"
            case "sum", _:
                call = f"[sum({vector(source)})]"
            case "softmax", _:
                call = f"softmax({vector(source)})"
            case operation, _:
                operands = ", ".join(map(vector, array.arguments))
                call = f"map_elements({FUNCTION_NAMES.get(operation, operation)}, {operands})"
        yield f"{self.variable_names[array]} = {call}"

    def emit_scatter_add(self, total: TracedArray, loop_body: list[str]) -> Iterator[str]:
        name, (initial_total, values, indices) = self.variable_names[total], total.arguments
        operands = f"{name}, {self._format_indices(indices)}, {self._format_vector(values)}"
        yield f"{name} = copy({self._format_vector(initial_total)})"
        yield f"for m in 1:{len(indices)}"
        yield from indent_lines([*loop_body, f"scatter_add!({operands})"])
        yield "end"

    def emit_state_store(self, array: TracedArray, state_index: int) -> str:
        model_index, values = _format_model_index(array.value), self._format_vector(array)
        return f"set_column!(next_memory[{state_index + 1}], {model_index}, {values})"

    def emit_state_copy(self, source_index: int, state_index: int) -> str:
        return f"next_memory[{state_index + 1}] = memory[{source_index + 1}]"

    def _format_vector(self, operand: Operand) -> str:
        """Return the expression for the features of model `m`."""
        if not isinstance(operand, TracedArray):
            return self._format_constant_column(codegen.expand_constant(operand)[:, 0])
        if operand in self._routine.state:
            matrix = f"memory[{self._routine.state.index(operand) + 1}]"
            return f"get_column({matrix}, {_format_model_index(operand.value)})"
        return "argument" if operand is self._routine.argument else self.variable_names[operand]

    def _format_indices(self, indices: np.ndarray) -> str:
        return self._format_constant_column(np.atleast_2d(indices) + 1)

    def _format_constant_column(self, table: np.ndarray) -> str:
        return f"get_column({self.declare_constant(table)}, {_format_model_index(table)})"


def _format_model_index(array: np.ndarray) -> str:
    return "m" if len(array) > 1 else "1"


def _format_state_shapes(routine: Routine) -> str:
    return ", ".join(f"({array.shape[-1]}, {array.shape[0]})" for array in routine.state)


def _format_pairs(pairs: Iterable[tuple[str, str | None]]) -> str:
    lines = (
        f"({quote_string(name)}, {'nothing' if label is None else quote_string(label)}),"
        for name, label in pairs
    )
    return "\n".join(indent_lines(lines))

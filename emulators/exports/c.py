"""Exporting an emulator as one C99 file."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from emulators.exports import codegen
from emulators.exports.codegen import Operand, indent_lines, quote_string
from emulators.exports.header import generate_header
from emulators.exports.routines import Routine, list_traced_arguments, trace_routines
from emulators.exports.selection import TargetSelection
from emulators.ops.tracing import TracedArray

ELEMENTWISE_EXPRESSIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "exp": "exp({})",
    "log": "log({})",
    "tanh": "tanh({})",
    "sigmoid": "1 / (1 + exp(-{}))",
    "relu": "fmax({}, 0)",
    "clip": "fmin(fmax({}, {}), {})",
}


def generate_source(selection: TargetSelection, name: str) -> str:
    """Return the C file of `selection`, whose public identifiers have the prefix `name`."""
    generator, routines = _CGenerator(), trace_routines(selection)
    columns, coordinates = selection.emulator.inputs.columns, selection.numeric_coordinates
    values = codegen.build_template_values(selection, routines, generator)
    values |= {
        "header": generate_header(selection, "//", first_index=0),
        "name": name,
        "NAME": name.upper(),
        "input_names": _format_strings(map(str, columns)),
        "variables": _format_strings(column.variable for column in columns),
        "categories": _format_strings(
            (column.region or "") if variable.categories else ""
            for column, variable in zip(columns, selection.column_variables, strict=True)
        ),
        "sectors": _format_strings(target.sector for target in selection.targets),
        "regions": _format_strings(target.region for target in selection.targets),
        "dimensions": ", ".join([*map(quote_string, coordinates), "NULL"]),
        # C has no empty arrays, so each of these three has at least one element.
        "coordinates": generator.declare_constant(np.concatenate([*coordinates.values(), [0.0]])),
        "memory_size": max(1, _count_state_values(routines.compute_values)),
        "check_memory_size": max(1, _count_state_values(routines.compute_check_values)),
        "workspace_size": generator.workspace_size,
        "constants": "\n".join(generator.declarations),
    }
    return codegen.render_template("emulator.c", values)


class _CGenerator(codegen.CodeGenerator):
    """Nodes are contiguous in `workspace`, and states in `memory` and `next_memory`."""

    def __init__(self) -> None:
        super().__init__()
        self.workspace_size = 0
        self._state_offsets: list[int] = []
        self._parameter_names: dict[TracedArray, str] = {}

    def emit_routine(self, routine: Routine) -> str:
        sizes = (array.value.size for array in routine.state)
        self._state_offsets = list(itertools.accumulate(sizes, initial=0))
        self._parameter_names = {array: f"memory{i}" for i, array in enumerate(routine.state)}
        self._parameter_names[routine.argument] = "argument"
        # An array that is only copied gets no pointer, which would be an unused variable.
        used_arrays = {array for node in routine.nodes for array in list_traced_arguments(node)}
        lines = [
            f"const double *memory{index} = memory + {self._state_offsets[index]};"
            for index, array in enumerate(routine.state)
            if array in used_arrays
        ]
        lines += self.emit_body(routine)
        result = self._format_element(routine.result)
        lines.append(_format_loop(routine.result.shape[-1], f"result[i] = {result}"))
        return "\n".join(indent_lines(lines))

    def emit_declaration(self, name: str, array: np.ndarray) -> str:
        array = codegen.downcast_losslessly(array)
        c_type = {"float32": "float", "float64": "double"}.get(array.dtype.name, "int")
        numbers = codegen.format_numbers(array, ", ", "f" if c_type == "float" else "")
        numbers = numbers.replace("inf", "INFINITY").replace("nan", "NAN")
        return f"static const {c_type} {name}[] = {{{numbers}}};"

    def emit_statements(self, array: TracedArray) -> Iterator[str]:
        name, width = self.variable_names[array], array.shape[-1]
        source, *other_arguments = array.arguments
        element = self._format_element
        yield self._allocate_variable(array)
        match array.operation, other_arguments:
            case "affine", [weights, bias]:
                input_count = weights.shape[1]
                model_offset = f"m * {input_count * width} + " if len(weights) > 1 else ""
                weight = f"{self.declare_constant(weights)}[{model_offset}j * {width} + i]"
                yield _format_loop(width, f"{name}[i] = {element(bias)}")
                yield f"for (int j = 0; j < {input_count}; j++)"
                yield "    " + _format_loop(
                    width, f"{name}[i] += {element(source, 'j')} * {weight}"
                )
            case "concatenate", _:
                start = 0
                for part in array.arguments:
                    yield _format_loop(part.shape[-1], f"{name}[{start} + i] = {element(part)}")
                    start += part.shape[-1]
            case "slice", [start]:
                yield _format_loop(width, f"{name}[i] = {element(source, f'{start} + i')}")
            case "take" | "gather", [indices]:
                feature_index = self._format_lookup(indices) if source.shape[-1] > 1 else "0"
                yield _format_loop(width, f"{name}[i] = {element(source, feature_index)}")
            case "sum", _:
                yield f"{name}[0] = 0;"
                yield _format_loop(source.shape[-1], f"{name}[0] += {element(source)}")
            case "softmax", _:
                yield _format_loop(width, f"{name}[i] = {element(source)}")
                yield f"apply_softmax({name}, {width});"
            case operation, _:
                operands = map(element, array.arguments)
                expression = ELEMENTWISE_EXPRESSIONS[operation].format(*operands)
                yield _format_loop(width, f"{name}[i] = {expression}")

    def emit_scatter_add(self, total: TracedArray, loop_body: list[str]) -> Iterator[str]:
        name, (initial_total, values, indices) = self.variable_names[total], total.arguments
        addition = f"{name}[{self._format_lookup(indices)}] += {self._format_element(values)}"
        yield self._allocate_variable(total)
        yield _format_loop(total.shape[-1], f"{name}[i] = {self._format_element(initial_total)}")
        yield f"for (int m = 0; m < {len(indices)}; m++) {{"
        yield from indent_lines([*loop_body, _format_loop(indices.shape[1], addition)])
        yield "}"

    def emit_state_store(self, array: TracedArray, state_index: int) -> str:
        offset = f"{self._state_offsets[state_index]} + {_format_offset(array.shape, 'i')}"
        assignment = f"next_memory[{offset}] = {self._format_element(array)}"
        return _format_loop(array.shape[-1], assignment)

    def emit_state_copy(self, source_index: int, state_index: int) -> str:
        start, stop = self._state_offsets[source_index : source_index + 2]
        assignment = f"next_memory[{self._state_offsets[state_index]} + i] = memory[{start} + i]"
        return _format_loop(stop - start, assignment)

    def _allocate_variable(self, array: TracedArray) -> str:
        offset = self.workspace_size
        self.workspace_size += array.shape[-1]
        return f"double *restrict {self.variable_names[array]} = workspace + {offset};"

    def _format_element(self, operand: Operand, feature_index: str = "i") -> str:
        """Return the expression for one feature of model `m`."""
        if not isinstance(operand, TracedArray):
            constant = codegen.expand_constant(operand)
            name, shape = self.declare_constant(constant), constant.shape
        elif operand in self.variable_names:
            name, shape = self.variable_names[operand], (1, operand.shape[-1])
        else:
            name, shape = self._parameter_names[operand], operand.shape
        return f"{name}[{_format_offset(shape, feature_index)}]"

    def _format_lookup(self, indices: np.ndarray) -> str:
        """Return the expression for entry `i` of model `m` in `indices`."""
        table = np.atleast_2d(indices)
        return f"{self.declare_constant(table)}[{_format_offset(table.shape, 'i')}]"


def _count_state_values(routine: Routine) -> int:
    return sum(array.value.size for array in routine.state)


def _format_strings(texts: Iterable[str]) -> str:
    return ",\n".join(indent_lines(map(quote_string, texts)))


def _format_loop(count: int, statement: str) -> str:
    return f"for (int i = 0; i < {count}; i++) {statement};"


def _format_offset(shape: tuple[int, ...], feature_index: str) -> str:
    """Return the flat index of a feature of model `m`. An axis of length one broadcasts."""
    terms = [f"m * {shape[-1]}"] if shape[0] > 1 else []
    if shape[-1] > 1:
        terms.append(feature_index)
    return " + ".join(terms) or "0"

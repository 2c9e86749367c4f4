"""Running the routines of a plan on arrays [model, feature] of floats or Pyomo expressions."""

import math
from collections.abc import Sequence

import numpy as np
import pyomo.environ as pyo

from emulators.exports.pyomo_runtime.entries import (
    BlockError,
    Entry,
    evaluate_entry,
    map_entries,
)
from emulators.exports.pyomo_runtime.plan import Plan


class Interpreter:
    """Runs routines, and adds a variable and a constraint to `block` for each hidden unit."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.constants = [np.asarray(constant) for constant in plan["constants"]]
        self.block = pyo.Block(concrete=True)
        self.block.hidden = pyo.VarList()
        self.block.definition = pyo.ConstraintList()

    def run_routine(
        self, name: str, argument: np.ndarray, state: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the result and the next state of the routine `name`."""
        routine, arrays = self.plan["routines"][name], [argument, *state]
        for operation, operand_indices, is_hidden in routine["instructions"]:
            operands = [arrays[i] if i >= 0 else self.constants[~i] for i in operand_indices]
            result = self._apply_operation(operation, *operands)
            arrays.append(map_entries(self._add_hidden_variable, result) if is_hidden else result)
        return arrays[routine["result_index"]], [arrays[i] for i in routine["next_state_indices"]]

    def define_variable(self, variable: pyo.Var, expression: Entry, default: float = 0.0) -> Entry:
        """Constrain `variable` to `expression`, and initialise it to that value or to `default`."""
        value = evaluate_entry(expression)
        variable.set_value(default if math.isnan(value) else value, skip_validation=True)
        self.block.definition.add(variable == expression)
        return variable

    def _add_hidden_variable(self, expression: Entry) -> Entry:
        if isinstance(expression, float | int | np.number) or expression.is_variable_type():
            return expression
        return self.define_variable(self.block.hidden.add(), expression)

    def _apply_operation(
        self, operation: str, source: np.ndarray, *other_operands: np.ndarray
    ) -> np.ndarray:
        match operation, other_operands:
            case "add" | "subtract" | "multiply" | "divide", [operand]:
                return getattr(np, operation)(source, operand)
            case "exp" | "log" | "tanh", _:
                return map_entries(getattr(pyo, operation), source)
            case "sigmoid", _:
                return map_entries(lambda x: 0.5 + 0.5 * pyo.tanh(0.5 * x), source)
            case "affine", [weights, bias]:
                return (source[:, None] @ weights)[:, 0] + bias
            case "sum", _:
                return source.sum(axis=-1, keepdims=True)
            case "softmax", _:
                return np.stack([self._apply_softmax(logits) for logits in source])
            case "clip", [lower, upper, smoothing_width]:
                return map_entries(self._clip_smoothly, source, lower, upper, smoothing_width)
            case "concatenate", _:
                return np.concatenate([source, *other_operands], axis=-1)
            case "take", [indices]:
                return source[:, indices]
            case "gather", [indices]:
                return source[0, indices]
            case "scatter_add", [values, indices]:
                total = source.astype(np.result_type(source, values))
                total[0, indices] += values
                return total
        raise BlockError(f"Pyomo has no smooth form of the operation {operation}.")

    def _apply_softmax(self, logits: np.ndarray) -> np.ndarray:
        """Subtract a variable that equals the log-sum-exp, so that no exponential overflows."""
        logits = map_entries(self._add_hidden_variable, logits)
        shift = float(np.logaddexp.reduce([pyo.value(logit) for logit in logits]))
        if logits.dtype == float:
            return np.exp(logits - shift)
        log_sum = self.block.hidden.add()
        log_sum.set_value(shift)
        weights = map_entries(lambda logit: pyo.exp(logit - log_sum), logits)
        total = sum(weights)
        self.block.definition.add(pyo.log(total) == 0)
        # The division changes no solution, and bounds the weights at the solver's trial points.
        return map_entries(lambda weight: self._add_hidden_variable(weight / total), weights)

    def _clip_smoothly(self, value: Entry, lower: float, upper: float, width: float) -> Entry:
        """Replace each corner with a hyperbola, whose error is at most half of `width`."""
        for bound, sign in ((lower, 1), (upper, -1)):
            if math.isfinite(bound):
                value = self._add_hidden_variable(value)
                value = (value + bound + sign * pyo.sqrt((value - bound) ** 2 + width**2)) / 2
        return value

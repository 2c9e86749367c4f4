"""Differentiation of a trace on NumPy arrays, in reverse and in forward mode."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from emulators.ops.interface import PRIMITIVES, Arrays, StackStep
from emulators.ops.numpy_backend import NUMPY
from emulators.ops.tracing import TRACER, TracedArray, get_value, sort_topologically


def backpropagate(seeds: Mapping[TracedArray, np.ndarray]) -> dict[TracedArray, np.ndarray]:
    """Propagate the adjoints of some results to the leaves that they depend on.

    An adjoint is [seed, model, row, feature]. It keeps its model axis even where the models share
    an array, so one pass differentiates each stacked model separately.

    Args:
        seeds: The adjoint of each result.

    Returns:
        The adjoint of each leaf that a result depends on.
    """
    adjoints = dict(seeds)
    for node in reversed(sort_topologically(seeds)):
        if not node.arguments or node not in adjoints:
            continue
        contributions = PRIMITIVES[node.operation].compute_adjoints(
            adjoints.pop(node), node.value, *map(get_value, node.arguments)
        )
        for argument, contribution in zip(node.arguments, contributions, strict=False):
            if not isinstance(argument, TracedArray):
                continue
            if argument.shape[-1] < contribution.shape[-1]:
                contribution = contribution.sum(axis=-1, keepdims=True)
            if argument in adjoints:
                contribution = adjoints[argument] + contribution
            adjoints[argument] = contribution
    return adjoints


def propagate_tangent(result: TracedArray, leaf: TracedArray, tangent: np.ndarray) -> np.ndarray:
    """Return the derivative of `result` in the direction `tangent` of `leaf`, shaped like `result`.

    One pass serves all outputs, where `backpropagate` needs one for each.
    """
    tangents = {leaf: np.broadcast_to(tangent, leaf.shape)}
    for node in sort_topologically([result]):
        argument_tangents = [
            tangents.get(argument) if isinstance(argument, TracedArray) else None
            for argument in node.arguments
        ]
        if any(tangent is not None for tangent in argument_tangents):
            tangents[node] = np.broadcast_to(_compute_tangent(node, argument_tangents), node.shape)
    return tangents.get(result, np.broadcast_to(0.0, result.shape))


def _compute_tangent(node: TracedArray, tangents: Sequence[np.ndarray | None]) -> np.ndarray:
    """`tangents` has None for each argument that is constant."""
    primitive, arguments = PRIMITIVES[node.operation], list(map(get_value, node.arguments))
    if primitive.is_elementwise or node.operation == "softmax":
        # The Jacobians are symmetric, so the adjoints' formulas give the tangents too.
        first, *others = (
            next(islice(primitive.compute_adjoints(tangent, node.value, *arguments), index, None))
            for index, tangent in enumerate(tangents)
            if tangent is not None
        )
        return sum(others, first)

    def get_tangent(index: int) -> np.ndarray:
        tangent = tangents[index]
        return np.zeros_like(arguments[index], float) if tangent is None else tangent

    # The other operations are linear, so they apply to the tangents of their operands.
    match node.operation:
        case "affine":
            return NUMPY.affine(get_tangent(0), arguments[1], get_tangent(2))
        case "concatenate":
            return NUMPY.concatenate([get_tangent(index) for index in range(len(arguments))])
        case "scatter_add":
            return NUMPY.scatter_add(get_tangent(0).copy(), get_tangent(1), arguments[2])
        case "slice":
            return get_tangent(0)[..., arguments[1] : arguments[1] + node.shape[-1]]
        case "sum" | "take" | "gather":
            return getattr(NUMPY, node.operation)(get_tangent(0), *arguments[1:])
    raise NotImplementedError(f"`{node.operation}` has no forward-mode derivative.")


def differentiate_runs(
    step: StackStep, state: Arrays, features: np.ndarray, seeds: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Differentiate weighted sums over the time steps of models with one output each.

    Args:
        step: One time step of the models.
        state: The initial state, with arrays [model or 1, scenario, feature].
        features: The inputs [step, scenario, column].
        seeds: The weight of each output in each sum, [sum, model, scenario, step].
        columns: The indices of the inputs to differentiate with respect to.

    Returns:
        The derivatives [sum, model, selected column, scenario, step].
    """
    sum_count, model_count, scenario_count, step_count = seeds.shape
    # Without a state, all time steps are independent rows of one call.
    call_count = step_count if state else 1
    leaves = list(map(TracedArray, features.reshape(call_count, 1, -1, features.shape[-1])))
    outputs = []
    for leaf in leaves:
        state, output = step(TRACER, state, leaf)
        outputs.append(output)
    result = np.zeros((sum_count, call_count, model_count, leaves[0].shape[1], len(columns)))
    for sum_seeds, derivatives in zip(seeds, result, strict=True):
        call_seeds = sum_seeds.mT.reshape(model_count, call_count, -1).swapaxes(0, 1)
        adjoints = backpropagate(
            {
                output: seed[None, :, :, None]
                for output, seed in zip(outputs, call_seeds, strict=True)
                if isinstance(output, TracedArray) and seed.any()
            }
        )
        for leaf, derivative in zip(leaves, derivatives, strict=True):
            if leaf in adjoints:
                derivative[...] = adjoints[leaf][0].take(columns, axis=-1)
    shape = sum_count, model_count, step_count, scenario_count, len(columns)
    return result.swapaxes(1, 2).reshape(shape).transpose(0, 1, 4, 3, 2)

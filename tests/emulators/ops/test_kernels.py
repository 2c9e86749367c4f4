"""Generated kernels, against NumPy's values and PyTorch's gradients."""

import json
import os
import re
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import special

from emulators.forms import Anfis, Lstm, Mlp, Polynomial
from emulators.ops.kernels.kernel import Kernel
from emulators.ops.kernels.lowering import Lowering, UnsupportedStepError
from emulators.ops.numpy_backend import NUMPY
from training.forms.neural.torch_operations import TORCH

MODEL_COUNT, INPUT_COUNT = 3, 5
# More than one group of lanes and one chunk of steps, and a multiple of neither.
SEQUENCE_COUNT, STEP_COUNT = 19, 21
TOLERANCES = {"float64": 1e-12, "float32": 2e-5}
RULE_SHAPES = dict.fromkeys(["centers", "widths", "coefficients"], (INPUT_COUNT, 3))


def build_network_shapes(unit_counts, gate_count=1, output_count=1):
    shapes, width = {}, INPUT_COUNT
    for layer, unit_count in enumerate(unit_counts):
        shapes[f"weights_{layer}"] = width, gate_count * unit_count
        shapes[f"bias_{layer}"] = 1, gate_count * unit_count
        if gate_count > 1:
            shapes[f"recurrent_{layer}"] = unit_count, gate_count * unit_count
        width = unit_count
    return shapes | {"output_weights": (width, output_count), "output_bias": (1, output_count)}


NETWORKS = {
    "mlp": (Mlp(2, "silu"), build_network_shapes([11, 6]) | {"bypass": (INPUT_COUNT, 1)}),
    "relu": (Mlp(2, "relu"), build_network_shapes([8, 1], output_count=9)),
    "lstm": (Lstm(2), build_network_shapes([5, 3], 4, output_count=2)),
    "window": (Lstm(1, window=3), build_network_shapes([4], 4)),
    "polynomial": (Polynomial("products"), {"coefficients": (20, 6), "intercept": (1, 6)}),
}
CASES = NETWORKS | {
    "gaussian": (Anfis("gaussian"), RULE_SHAPES | {"intercepts": (1, 3)}),
    "bell": (Anfis("bell"), RULE_SHAPES | {"intercepts": (1, 3), "steepness": (INPUT_COUNT, 3)}),
}


def draw_case(case):
    form, shapes = CASES[case]
    random = np.random.default_rng(0)
    parameters = {name: random.normal(0, 0.5, (MODEL_COUNT, *s)) for name, s in shapes.items()}
    for name in parameters.keys() & {"widths", "steepness"}:
        parameters[name] = 1 + np.abs(parameters[name])
    widths = form.get_state_widths(parameters)
    state = tuple(random.normal(size=(MODEL_COUNT, SEQUENCE_COUNT, width)) for width in widths)
    return form, parameters, state, random.normal(size=(STEP_COUNT, SEQUENCE_COUNT, INPUT_COUNT))


def to_state_blocks(kernel, state):
    return kernel.to_blocks(np.concatenate(state, axis=-1)[:, None])[:, :, 0] if state else None


def assert_close(actual, expected, dtype):
    assert actual.dtype == dtype
    tolerance = TOLERANCES[dtype] * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected.reshape(actual.shape), rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("case", CASES)
def test_forward_pass_with_constant_parameters_matches_numpy(case, dtype):
    form, parameters, state, inputs = draw_case(case)

    def step(ops, _, state, inputs):
        return form.step(ops, parameters, state, inputs)

    kernel = Kernel(step, {}, state, INPUT_COUNT, dtype=dtype)
    initial = to_state_blocks(kernel, [array[1:] for array in state])
    outputs = kernel.evaluate(range(1, MODEL_COUNT), kernel.to_blocks(inputs), state=initial)
    expected = step(NUMPY, {}, state, inputs.reshape(1, -1, INPUT_COUNT))[1][1:]
    assert_close(kernel.from_blocks(outputs, SEQUENCE_COUNT), expected, dtype)


@pytest.mark.parametrize(
    ("case", "dtype", "vector_bytes", "register_bytes"),
    [
        *((case, "float64", 64, 32) for case in NETWORKS),
        ("mlp", "float32", 64, 64),
        ("lstm", "float32", 32, 32),
    ],
)
def test_gradients_match_pytorch(case, dtype, vector_bytes, register_bytes, monkeypatch):
    monkeypatch.setattr("emulators.ops.kernels.kernel.REGISTER_BYTES", register_bytes)
    form, parameters, state, inputs = draw_case(case)
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in parameters.items()}
    rows = torch.tensor(inputs).flatten(0, 1).repeat(MODEL_COUNT, 1, 1).requires_grad_()
    outputs = form.step(TORCH, tensors, tuple(map(torch.tensor, state)), rows)[1]
    adjoints = np.random.default_rng(1).normal(size=outputs.shape)
    (outputs * torch.tensor(adjoints)).sum().backward()

    options = {"parameter_gradients": True, "input_gradients": True, "vector_bytes": vector_bytes}
    kernel = Kernel(form.step, parameters, state, INPUT_COUNT, dtype=dtype, **options)
    adjoints = adjoints.reshape(MODEL_COUNT, STEP_COUNT, SEQUENCE_COUNT, -1)
    gradients, input_adjoints = kernel.differentiate(
        range(MODEL_COUNT),
        kernel.to_blocks(inputs),
        kernel.to_blocks(adjoints, is_adjoint=True),
        kernel.pack_parameters(parameters),
        to_state_blocks(kernel, state),
        input_indices=[3, 0],
    )
    for name, gradient in kernel.unpack_parameters(gradients).items():
        assert_close(gradient, tensors[name].grad.numpy(), dtype)
    expected = rows.grad.numpy()[..., [3, 0]]
    assert_close(kernel.from_blocks(input_adjoints, SEQUENCE_COUNT), expected, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("operation", "reference"),
    [("exp", np.exp), ("sigmoid", special.expit), ("tanh", np.tanh), ("relu", NUMPY.relu)],
)
def test_functions_are_accurate_for_all_magnitudes(operation, reference, dtype):
    limits = np.finfo(dtype)
    overflow = np.log(limits.max)
    magnitudes = [[np.inf, np.nan, overflow + 0.1, 1e30], np.linspace(0, overflow - 2, 9999)]
    magnitudes = np.concatenate([*magnitudes, np.logspace(-20, 1, 999)])
    values = np.concatenate([magnitudes, -magnitudes]).astype(dtype)
    kernel = Kernel(lambda ops, _, s, x: (s, getattr(ops, operation)(x)), {}, (), 1, dtype=dtype)
    blocks = kernel.evaluate(range(1), kernel.to_blocks(values[None, :, None]))
    with np.errstate(over="ignore"):
        expected = reference(values.astype(float)).astype(dtype)
    tolerance = 4 * limits.eps
    np.testing.assert_allclose(
        kernel.from_blocks(blocks, len(values)).ravel(),
        expected,
        rtol=tolerance,
        atol=tolerance if operation == "tanh" else limits.tiny,
    )


def generate_sources(form, shapes, value):
    parameters = {name: np.full((2, *shape), value) for name, shape in shapes.items()}

    def step(ops, _, state, inputs):
        return form.step(ops, parameters, state, inputs * value)

    sections = Lowering(step, {}, (), INPUT_COUNT, 8, 8, 32, False, True).sections
    return {source for section in astuple(sections) for source, _ in section}


def test_source_depends_on_neither_sizes_nor_values():
    sources = generate_sources(Mlp(1, "tanh"), build_network_shapes([13]), 0.123)
    assert sources == generate_sources(Mlp(3, "tanh"), build_network_shapes([9, 77, 41]), 456.0)
    assert set(re.findall(r"\d+\.\d+", "".join(sources))) == {"1.0"}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda ops, p, s, x: (s, ops.affine(x, 2 * p["w"], 0.0)), "result of `multiply`"),
        (lambda ops, p, s, x: (s, x * p["w"]), "has 2 rows"),
        (lambda ops, p, s, x: (s, ops.scatter_add(x, x, np.array([[0, 1]]))), "scatter_add"),
    ],
)
def test_unsupported_step_raises(step, message):
    with pytest.raises(UnsupportedStepError, match=message):
        Kernel(step, {"w": np.ones((1, 2, 2))}, (), 2)


def test_arguments_that_would_read_out_of_bounds_raise():
    scales = np.ones((2, 1, 3))
    kernel = Kernel(lambda ops, _, state, x: (state, x * scales), {}, (), 3)
    inputs = kernel.to_blocks(np.ones((1, 1, 3)))
    with pytest.raises(ValueError, match="`models`"):
        kernel.evaluate(range(3), inputs)
    with pytest.raises(ValueError, match="`inputs` has the shape"):
        kernel.evaluate(range(2), inputs[:, :, :2])
    with pytest.raises(ValueError, match="`output_adjoints` has the shape"):
        kernel.differentiate(range(2), inputs, inputs[None])
    with pytest.raises(IndexError):
        Kernel(lambda ops, _, state, x: (state, ops.take(x, np.array([3]))), {}, (), 3)


SQUARING_SCRIPT = """
import numpy as np
from numba.core import event
from emulators.ops.kernels.kernel import Kernel
with event.install_recorder("numba:run_pass") as passes:
    kernel = Kernel(lambda ops, parameters, state, x: (state, x * x), {}, (), 1)
    result = kernel.evaluate(range(1), kernel.to_blocks(np.full((1, 1, 1), 3.0))).max()
print([float(result), len(passes.buffer)])
"""


def count_compiler_passes(cache_directory):
    root = str(Path(__file__).parents[3])
    environment = os.environ | {"EMULITH_CACHE_DIR": str(cache_directory), "PYTHONPATH": root}
    command = [sys.executable, "-W", "error", "-c", SQUARING_SCRIPT]
    result, pass_count = json.loads(subprocess.check_output(command, env=environment))
    assert result == 9
    return pass_count


def test_second_process_compiles_nothing_and_a_damaged_cache_is_harmless(tmp_path):
    assert count_compiler_passes(tmp_path) > 0
    assert count_compiler_passes(tmp_path) == 0
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert count_compiler_passes(tmp_path) > 0


def test_kernels_run_without_a_writable_cache_directory(tmp_path):
    (tmp_path / "file").touch()
    assert count_compiler_passes(tmp_path / "file" / "cache") > 0

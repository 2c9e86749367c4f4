"""Each operation on each back end. NumPy is the reference, and SciPy checks NumPy."""

import ctypes
import json
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyomo.environ as pyo
import pytest
import torch
from scipy import special

from emulators import Emulator, EmulithError
from emulators.data.ensemble import Target
from emulators.forms.form import Form
from emulators.model.input_map import InputMap
from emulators.model.inputs import Inputs, Variable
from emulators.model.outputs import Outputs, Sector
from emulators.model.ranges import TrainingRange
from emulators.model.stack import ModelStack
from emulators.ops.autodiff import backpropagate, propagate_tangent
from emulators.ops.interface import PRIMITIVES, Operations
from emulators.ops.kernels.kernel import Kernel
from emulators.ops.numpy_backend import NUMPY
from emulators.ops.tracing import TRACER, TracedArray
from training.forms.neural.torch_operations import TORCH

RANDOM = np.random.default_rng(0)
YEARS, NAMES = [2000, 2001, 2002, 2003], ["a", "b", "c"]
INPUTS = RANDOM.uniform(-2, 2, (1, len(YEARS), 3))
PARAMETERS = {"weights": RANDOM.normal(size=(1, 3, 3)), "bias": RANDOM.normal(size=(1, 1, 3))}
LOWER, UPPER = np.array([-0.5, -np.inf, 0.0]), np.array([0.5, 0.25, np.inf])

# Each maps the back end, the parameters and inputs [1, row, 3] to [1, row, 3].
CASES = {
    "add": lambda ops, p, x: (x + p["bias"]) + (1.0 + x[..., :1]),
    "subtract": lambda ops, p, x: (p["bias"] - x) - x[..., 1:2],
    "multiply": lambda ops, p, x: -x * x[..., 2:] * p["bias"],
    "divide": lambda ops, p, x: x / x[..., :1] + 2.0 / x,
    "exp": lambda ops, p, x: ops.exp(x),
    "log": lambda ops, p, x: ops.log(x + 3.0),
    "tanh": lambda ops, p, x: ops.tanh(x),
    "sigmoid": lambda ops, p, x: ops.sigmoid(x),
    "silu": lambda ops, p, x: ops.silu(x),
    "relu": lambda ops, p, x: ops.relu(x),
    "clip": lambda ops, p, x: ops.clip(x, LOWER, UPPER),
    "affine": lambda ops, p, x: ops.affine(x, p["weights"], ops.affine(x, p["weights"], p["bias"])),
    "softmax": lambda ops, p, x: ops.softmax(x),
    "sum": lambda ops, p, x: ops.sum(x) * x,
    "slice": lambda ops, p, x: (x * x)[..., 1:][..., 1:] * x,
    "concatenate": lambda ops, p, x: ops.concatenate([x[..., 1:], x[..., 1:2]]),
    "take": lambda ops, p, x: ops.take(x, np.array([2, 0, 2])),
    "gather": lambda ops, p, x: ops.gather(x, np.array([[1, 1, 0]])),
    "scatter_add": lambda ops, p, x: ops.scatter_add(x * 2.0, x[..., :2], np.array([[2, 0]])),
}
OPERATIONS = [*CASES, "scan"]
# `scatter_add` sums over a stack's models, so no form uses it. It ends every emulator's step.
FORM_OPERATIONS = [operation for operation in OPERATIONS if operation != "scatter_add"]


@dataclass(frozen=True)
class SingleOperation(Form):
    operation: str

    def get_state_widths(self, parameters):
        return (3,) if self.operation == "scan" else ()

    @property
    def lookback_steps(self):
        return np.inf if self.operation == "scan" else 0

    def step(self, ops, parameters, state, inputs):
        if self.operation == "scan":
            return ops.scan(lambda s, x: ((0.5 * s[0] + x,), s[0] * x), state, inputs)
        return state, CASES[self.operation](ops, parameters, inputs)


def create_state(operation):
    return (np.zeros((1, 1, 3)),) if operation == "scan" else ()


def run_numpy(operation, inputs=INPUTS):
    return SingleOperation(operation).step(NUMPY, PARAMETERS, create_state(operation), inputs)[1]


def compute_finite_differences(operation, adjoints):
    gradient = np.zeros_like(INPUTS)
    for index in np.ndindex(INPUTS.shape):
        change = np.zeros_like(INPUTS)
        change[index] = 1e-6
        difference = run_numpy(operation, INPUTS + change) - run_numpy(operation, INPUTS - change)
        gradient[index] = (difference * adjoints).sum() / 2e-6
    return gradient


def run_tracer(operation, adjoints):
    state, results = create_state(operation), []
    leaves = [TracedArray(row) for row in np.split(INPUTS, len(YEARS), axis=1)]
    for leaf in leaves:
        state, result = SingleOperation(operation).step(TRACER, PARAMETERS, state, leaf)
        results.append(result)
    seeds = np.split(adjoints[None], len(YEARS), axis=2)
    gradients = backpropagate(dict(zip(results, seeds, strict=True)))
    values = np.concatenate([result.value for result in results], axis=1)
    return values, np.concatenate([gradients[leaf][0] for leaf in leaves], axis=1)


def run_pytorch(operation, adjoints):
    parameters = {name: torch.tensor(array) for name, array in PARAMETERS.items()}
    state = tuple(map(torch.tensor, create_state(operation)))
    inputs = torch.tensor(INPUTS, requires_grad=True)
    values = SingleOperation(operation).step(TORCH, parameters, state, inputs)[1]
    (values * torch.tensor(adjoints)).sum().backward()
    return values.detach().numpy(), inputs.grad.numpy()


def run_numba(operation, adjoints):
    step = SingleOperation(operation).step
    kernel = Kernel(step, PARAMETERS, create_state(operation), 3, input_gradients=True)
    inputs, parameters = kernel.to_blocks(INPUTS[0, :, None]), kernel.pack_parameters(PARAMETERS)
    values = kernel.evaluate(range(1), inputs, parameters)
    seeds = kernel.to_blocks(adjoints[:, :, None], is_adjoint=True)
    _, gradient = kernel.differentiate(range(1), inputs, seeds, parameters, input_indices=range(3))
    return kernel.from_blocks(values, 1)[:, :, 0], kernel.from_blocks(gradient, 1)[:, :, 0]


def test_every_operation_has_a_case():
    methods = {name for name in vars(Operations) if not name.startswith("_")}
    assert set(OPERATIONS) == methods | set(PRIMITIVES)


@pytest.mark.parametrize(
    ("run", "operation"),
    [
        *((run, operation) for run in (run_tracer, run_pytorch) for operation in OPERATIONS),
        *((run_numba, operation) for operation in FORM_OPERATIONS),
    ],
)
def test_values_and_adjoints_match_numpy(run, operation):
    adjoints = np.random.default_rng(1).normal(size=INPUTS.shape)
    values, gradient = run(operation, adjoints)
    np.testing.assert_allclose(values, run_numpy(operation), rtol=1e-14, atol=1e-15)
    expected = compute_finite_differences(operation, adjoints)
    np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("operation", CASES)
def test_tangents_match_finite_differences(operation):
    leaf, direction = TracedArray(INPUTS), np.array([0.3, -1.0, 2.0])
    actual = propagate_tangent(CASES[operation](TRACER, PARAMETERS, leaf), leaf, direction)
    ends = [run_numpy(operation, INPUTS + sign * 1e-6 * direction) for sign in (1, -1)]
    np.testing.assert_allclose(actual, (ends[0] - ends[1]) / 2e-6, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("operation", ["take", "gather"])
def test_adjoint_of_a_wide_selection_equals_that_of_a_narrow_one(operation, monkeypatch):
    expected = run_tracer(operation, INPUTS)[1]
    monkeypatch.setattr("emulators.ops.adjoints.MAX_SELECTION_MATRIX_SIZE", 0)
    np.testing.assert_allclose(run_tracer(operation, INPUTS)[1], expected)


def build_emulator(operations):
    """Return an emulator with one stack and one sector for each operation."""
    zeros, ones = np.zeros((1, 1, 3)), np.ones((1, 1, 3))
    stacks = tuple(
        ModelStack(
            SingleOperation(operation),
            PARAMETERS,
            InputMap(np.arange(3)[None]),
            center=zeros,
            scale=ones,
            targets=3 * index + np.arange(3)[None],
            mean=zeros,
            std=ones,
            weight=ones,
        )
        for index, operation in enumerate(operations)
    )
    inputs = Inputs(tuple(map(Variable, NAMES)))
    targets = tuple(Target(operation, name) for operation in operations for name in NAMES)
    outputs = Outputs(targets, dict.fromkeys(operations, Sector()))
    training_range = TrainingRange(inputs, np.full(3, -2.0), np.full(3, 2.5))
    return Emulator(inputs, stacks, outputs, training_range, YEARS[0], 1)


def run_c(directory):
    build_emulator(FORM_OPERATIONS).export(directory / "all.c")
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "all.c", "-oall.so", "-lm"], cwd=directory, check=True
    )
    library = ctypes.CDLL(str(directory / "all.so"))
    state = ctypes.create_string_buffer(library.all_state_size())
    values = np.empty((len(YEARS), 3 * len(FORM_OPERATIONS)))
    assert library.all_start(state, None, 0) == 0
    for year, inputs, outputs in zip(YEARS, INPUTS[0], values, strict=True):
        assert library.all_step(state, year, inputs.ctypes, outputs.ctypes) >= 0
    return values


def run_julia(directory):
    build_emulator(FORM_OPERATIONS).export(directory / "all.jl")
    lines = ['emulator = include("all.jl")', "state = emulator.start()"]
    for year, (a, b, c) in zip(YEARS, INPUTS[0], strict=True):
        drivers = f"(year = {year}, a = {a}, b = {b}, c = {c})"
        lines.append(f"state, outputs = emulator.step(state, {drivers}); println(outputs)")
    command = ["julia", "-O0", "--compile=min", "-e", "\n".join(lines)]
    output = subprocess.check_output(command, cwd=directory, text=True)
    return np.array([json.loads(line) for line in output.splitlines()])


@pytest.fixture(scope="module")
def run_export(tmp_path_factory):
    """Run all operations in one process of a compiler, which is slow to start."""
    runners = {"gcc": run_c, "julia": run_julia}
    return cache(lambda program: runners[program](tmp_path_factory.mktemp(program)))


@pytest.mark.parametrize("operation", FORM_OPERATIONS)
@pytest.mark.parametrize("program", ["gcc", "julia"])
def test_exported_code_matches_numpy(program, operation, run_export):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    values = run_export(program).reshape(len(YEARS), -1, 3)[:, FORM_OPERATIONS.index(operation)]
    np.testing.assert_allclose(values, run_numpy(operation)[0], rtol=1e-13, atol=1e-15)


def run_pyomo(operation):
    model = pyo.ConcreteModel()
    for name, series in zip(NAMES, INPUTS[0].T.tolist(), strict=True):
        model.add_component(name, pyo.Var(YEARS, initialize=dict(zip(YEARS, series, strict=True))))
    # A second sector makes the number of targets differ from the width of the operation.
    emulator = build_emulator([operation, "add" if operation != "add" else "exp"])
    model.emulator = emulator.to_pyomo(YEARS, {name: model.component(name) for name in NAMES})
    return [[pyo.value(model.emulator.value[operation, n, year]) for n in NAMES] for year in YEARS]


@pytest.mark.parametrize("operation", [name for name in FORM_OPERATIONS if name != "relu"])
def test_pyomo_matches_numpy(operation):
    np.testing.assert_allclose(run_pyomo(operation), run_numpy(operation)[0], rtol=0, atol=1e-10)


def test_pyomo_refuses_relu():
    with pytest.raises(EmulithError, match="relu"):
        run_pyomo("relu")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("function", "reference"), [(NUMPY.tanh, np.tanh), (NUMPY.sigmoid, special.expit)]
)
def test_numpy_activations_are_accurate_for_all_magnitudes(function, reference):
    magnitudes = np.concatenate([[0, np.inf, np.nan], np.logspace(-20, 20, 999)])
    values = np.concatenate([magnitudes, -magnitudes])
    np.testing.assert_allclose(function(values), reference(values), rtol=0, atol=1e-15)

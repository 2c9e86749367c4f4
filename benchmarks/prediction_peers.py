"""Peers for prediction. The networks have an emulator's weights, and get standardised inputs."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
import xarray as xr
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler

from benchmarks import ensembles
from benchmarks.emulator_cases import YEARS
from emulators import Emulator
from emulators.inference.features import read_features
from emulators.model.stack import ModelStack
from emulators.ops.numpy_backend import NUMPY


def standardize_inputs(emulator: Emulator, drivers: xr.Dataset) -> tuple[ModelStack, np.ndarray]:
    """Return the emulator's only stack, and its inputs [model, year x scenario, input]."""
    (stack,) = emulator.stacks
    features = read_features(emulator, drivers, None, None).values
    inputs = NUMPY.gather(features.reshape(1, -1, features.shape[-1]), stack.input_map.columns)
    return stack, np.ascontiguousarray((inputs - stack.center) / stack.scale)


def describe_difference(stack: ModelStack, peer_outputs: object, values: np.ndarray) -> str:
    """Compare standardised outputs in the stack's order with `values` [target, year, scenario]."""
    std = stack.std.reshape(-1, 1)
    peer_values = stack.mean.reshape(-1, 1) + std * np.reshape(peer_outputs, (len(std), -1))
    difference = peer_values - values.reshape(peer_values.shape)[stack.targets.ravel()]
    return f"largest difference {np.abs(difference / std).max():.0e} standard deviations"


def build_sklearn_loop(stack: ModelStack, inputs: np.ndarray) -> Callable[[], list[np.ndarray]]:
    """Return a loop over one regressor for each target. Polynomials get their terms ready."""
    parameters, is_linear = stack.parameters, "coefficients" in stack.parameters
    inputs = stack.form.compute_terms(NUMPY, inputs) if is_linear else inputs
    pairs = []
    for index, output in np.ndindex(stack.targets.shape):
        if is_linear:
            model = LinearRegression()
            model.coef_ = parameters["coefficients"][index, :, output].copy()
            model.intercept_ = parameters["intercept"][index, 0, output]
        else:
            model = MLPRegressor(activation="tanh")
            names = "weights_0", "weights_1", "output_weights"
            model.coefs_ = [parameters[name][index].astype(float) for name in names]
            model.intercepts_ = [parameters[n.replace("weights", "bias")][index, 0] for n in names]
            model.n_layers_, model.n_outputs_, model.out_activation_ = 4, 1, "identity"
        pairs.append((model, inputs[index]))
    return lambda: [model.predict(model_inputs) for model, model_inputs in pairs]


def build_torch_loop(
    stack: ModelStack, inputs: np.ndarray, precision: str, call_count: int = 1
) -> Callable[[], np.ndarray]:
    """Return a loop over a `torch.nn.LSTM` per target, with the years in `call_count` calls."""
    dtype, input_count = getattr(torch, precision), inputs.shape[-1]
    weights = {name: torch.tensor(array, dtype=dtype) for name, array in stack.parameters.items()}
    series = torch.tensor(inputs, dtype=dtype).reshape(len(inputs), len(YEARS), -1, input_count)
    networks = []
    for index, model_inputs in enumerate(series):
        lstm = torch.nn.LSTM(input_count, weights["recurrent_0"].shape[1], 2, dtype=dtype)
        state = {}
        for layer in range(2):
            state[f"weight_ih_l{layer}"] = weights[f"weights_{layer}"][index].T
            state[f"weight_hh_l{layer}"] = weights[f"recurrent_{layer}"][index].T
            state[f"bias_ih_l{layer}"] = bias = weights[f"bias_{layer}"][index, 0]
            state[f"bias_hh_l{layer}"] = torch.zeros_like(bias)
        lstm.load_state_dict(state)
        output_layer = weights["output_weights"][index], weights["output_bias"][index]
        networks.append((lstm.eval(), *output_layer, model_inputs.chunk(call_count)))

    @torch.inference_mode()
    def run_networks() -> np.ndarray:
        outputs = []
        for lstm, matrix, bias, chunks in networks:
            state = None
            for chunk in chunks:
                hidden, state = lstm(chunk, state)
                outputs.append(hidden @ matrix + bias)
        return torch.cat(outputs).numpy()

    return run_networks


class PolynomialPeer:
    """A scikit-learn pipeline for each region's sectors, and the code around it for an equal table.

    It is fitted to the emulator's predictions, and calls Emulith's function for the intervals.
    """

    def __init__(self, emulator: Emulator, drivers: xr.Dataset) -> None:
        expected = emulator.predict(drivers)["value"].transpose("region", "sector", "member", ...)
        self.coords = {name: expected[name].values for name in expected.dims}
        self.pipelines, self.ranges = [], []
        for region, values in zip(self.coords["region"], expected.values, strict=True):
            if emulator.stacks[0].form.order == "products":
                terms = PolynomialFeatures(include_bias=False)
            else:
                terms = FunctionTransformer(lambda x: np.hstack([x, x * x]))
            inputs = self.read_inputs(drivers, region)
            pipeline = make_pipeline(StandardScaler(), terms, LinearRegression(tol=1e-12))
            self.pipelines.append(pipeline.fit(inputs, values.reshape(len(values), -1).T))
            self.ranges.append((inputs.min(axis=0), inputs.max(axis=0)))
        self.target_indices = [
            [emulator.targets.index((sector, region)) for sector in self.coords["sector"]]
            for region in self.coords["region"]
        ]
        self.outputs = emulator.outputs

    def read_inputs(self, drivers: xr.Dataset, region: str) -> np.ndarray:
        columns = []
        for name, array in drivers.sel(region=region).items():
            values = array.values
            columns.append(np.log(values / values[:, :1]) if name in ensembles.ECONOMY else values)
        return np.stack(columns, axis=-1).reshape(-1, len(columns))

    def predict_dataset(self, drivers: xr.Dataset) -> xr.Dataset:
        shape = [len(values) for values in self.coords.values()]
        values = np.empty((*shape[:2], shape[2] * shape[3]))
        in_range = np.empty(values.shape, bool)
        for index, region in enumerate(self.coords["region"]):
            inputs, (lower, upper) = self.read_inputs(drivers, region), self.ranges[index]
            values[index] = self.pipelines[index].predict(inputs).T
            in_range[index] = ((inputs >= lower) & (inputs <= upper)).all(axis=1)
        by_target = np.empty((shape[0] * shape[1], 1, values.shape[-1]))
        by_target[self.target_indices, 0] = values
        interval = self.outputs.compute_interval(by_target)
        arrays = {name: bound[self.target_indices, 0] for name, bound in interval.items()}
        arrays = {"value": values, **arrays, "in_range": in_range}
        dims = list(self.coords)
        return xr.Dataset({k: (dims, a.reshape(shape)) for k, a in arrays.items()}, self.coords)

    def predict_frame(self, drivers: pd.DataFrame) -> pd.DataFrame:
        dataset = drivers.set_index(["member", "year", "region"]).to_xarray()
        return self.predict_dataset(dataset).to_dataframe().reset_index()

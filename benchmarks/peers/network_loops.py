"""Networks of two layers of 32, one at a time, in float32, with Emulith's stopping scenarios.

Arguments: the .npz file of `benchmarks.sample`; the kind of network; the batch size, in rows or
for an LSTM in scenarios; Adam's learning rate; the maximum epoch count.
Target i is fitted in fold i.
"""

import copy
import itertools
import json
import sys
import time
import warnings

import numpy as np
import sklearn
import torch
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

# scikit-learn's own rule for stopping.
MAX_STALLED_EPOCHS, TOLERANCE = 10, 1e-4


class SklearnMlp:
    def __init__(self, input_count, batch_size, learning_rate):
        self.model = MLPRegressor(
            hidden_layer_sizes=(32, 32),
            batch_size=batch_size,
            learning_rate_init=learning_rate,
            random_state=0,
        )

    def train_epoch(self, inputs, values):
        self.model.partial_fit(inputs.reshape(values.size, -1), values.ravel())

    def predict(self, inputs):
        return self.model.predict(inputs.reshape(-1, inputs.shape[-1])).reshape(inputs.shape[:-1])

    def copy_weights(self):
        return copy.deepcopy((self.model.coefs_, self.model.intercepts_))

    def load_weights(self, weights):
        self.model.coefs_, self.model.intercepts_ = weights


class TorchMlp:
    def __init__(self, input_count, batch_size, learning_rate):
        torch.manual_seed(0)
        self.model, self.batch_size = self.build_model(input_count), batch_size
        self.optimizer = torch.optim.Adam(self.model.parameters(), learning_rate, fused=True)

    def build_model(self, input_count):
        linear, silu = torch.nn.Linear, torch.nn.SiLU
        return torch.nn.Sequential(
            linear(input_count, 32), silu(), linear(32, 32), silu(), linear(32, 1)
        )

    def train_epoch(self, inputs, values):
        self.run_batches(inputs.reshape(values.size, -1), values.ravel())

    def run_batches(self, inputs, values):
        inputs, values = torch.from_numpy(inputs), torch.from_numpy(values)
        for rows in torch.randperm(len(values)).split(self.batch_size):
            self.optimizer.zero_grad()
            torch.nn.functional.mse_loss(self.model(inputs[rows])[..., 0], values[rows]).backward()
            self.optimizer.step()

    @torch.no_grad()
    def predict(self, inputs):
        return self.model(torch.from_numpy(inputs))[..., 0].numpy()

    def copy_weights(self):
        return copy.deepcopy(self.model.state_dict())

    def load_weights(self, weights):
        self.model.load_state_dict(weights)


class LstmOutputs(torch.nn.LSTM):
    def forward(self, inputs):
        return super().forward(inputs)[0]


class TorchLstm(TorchMlp):
    train_epoch = TorchMlp.run_batches

    def build_model(self, input_count):
        return torch.nn.Sequential(
            LstmOutputs(input_count, 32, 2, batch_first=True), torch.nn.Linear(32, 1)
        )


def fit_and_predict(network, inputs, values, test_mask, stopping_mask, epoch_count):
    """Return the predictions for the test scenarios, and the number of epochs run."""
    training_inputs, mean, std = (
        inputs[~test_mask],
        values[~test_mask].mean(),
        values[~test_mask].std(),
    )
    inputs = ((inputs - training_inputs.mean((0, 1))) / training_inputs.std((0, 1))).astype(
        np.float32
    )
    values = ((values - mean) / std).astype(np.float32)
    training, validation = (
        (inputs[mask], values[mask]) for mask in (~test_mask & ~stopping_mask, stopping_mask)
    )
    best_error, last_improvement = np.inf, 0
    for epoch in range(1, epoch_count + 1):
        network.train_epoch(*training)
        error = ((network.predict(validation[0]) - validation[1]) ** 2).mean()
        last_improvement = epoch if error < best_error - TOLERANCE else last_improvement
        if error < best_error:
            best_error, best_weights = error, network.copy_weights()
        if epoch - last_improvement >= MAX_STALLED_EPOCHS:
            break
    network.load_weights(best_weights)
    return mean + std * network.predict(inputs[test_mask]), epoch


def main(path, kind, batch_size, learning_rate, epoch_count):
    build = {"scikit-learn": SklearnMlp, "PyTorch": TorchMlp, "torch.nn.LSTM": TorchLstm}[kind]
    data = dict(np.load(path))
    folds = itertools.cycle(range(len(data["stopping"])))
    fits = [
        (data["inputs"][group], values, data["folds"] == fold, data["stopping"][fold])
        for group, values, fold in zip(data["groups"], data["values"], folds, strict=False)
    ]

    def time_fits(fits, epoch_count, thread_count):
        torch.set_num_threads(thread_count)
        with threadpool_limits(thread_count), sklearn.config_context(assume_finite=True):
            start = time.perf_counter()
            results = [
                fit_and_predict(
                    build(fit[0].shape[-1], int(batch_size), float(learning_rate)),
                    *fit,
                    epoch_count,
                )
                for fit in fits
            ]
            return time.perf_counter() - start, results

    # Small products can be slower on several threads. The first trial also warms the library up.
    core_count = torch.get_num_threads()
    thread_count = min(
        (core_count, 1, core_count), key=lambda count: time_fits(fits[:1], 5, count)[0]
    )
    seconds, results = time_fits(fits, int(epoch_count), thread_count)
    rsr = [
        float(np.sqrt(((emulated - values[test_mask]) ** 2).mean()) / values.std())
        for (emulated, _), (_, values, test_mask, _) in zip(results, fits, strict=True)
    ]
    print(json.dumps({"seconds": seconds, "rsr": rsr, "epochs": [count for _, count in results]}))


if __name__ == "__main__":
    # At the small size the largest batch is all the rows, of which scikit-learn warns every epoch.
    warnings.filterwarnings("ignore", "Got `batch_size`")
    main(*sys.argv[1:])

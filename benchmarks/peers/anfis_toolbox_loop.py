"""anfis-toolbox's hybrid learning, one target at a time.

Arguments: the .npz file of `benchmarks.sample`; the number of rules; the sets' overlap; the
learning rate; the number of epochs. Target i is fitted in fold i.
"""

import itertools
import json
import sys
import time

import numpy as np
from anfis_toolbox import ANFISRegressor


def fit_and_predict(inputs, values, test_mask, rule_count, overlap, learning_rate, epoch_count):
    training_inputs = inputs[~test_mask].reshape(-1, inputs.shape[-1])
    training_values = values[~test_mask].ravel()
    center, scale = training_inputs.mean(0), training_inputs.std(0)
    mean, std = training_values.mean(), training_values.std()
    # Its default, a rule for every combination of sets, is 59,049 rules with ten inputs.
    model = ANFISRegressor(
        n_mfs=rule_count,
        rules=[[rule] * len(center) for rule in range(rule_count)],
        overlap=overlap,
        learning_rate=learning_rate,
        epochs=epoch_count,
    )
    model.fit((training_inputs - center) / scale, (training_values - mean) / std)
    outputs = model.predict(((inputs[test_mask] - center) / scale).reshape(-1, len(center)))
    return mean + std * outputs.reshape(values[test_mask].shape)


def main(path, rule_count, overlap, learning_rate, epoch_count):
    data = dict(np.load(path))
    settings = int(rule_count), float(overlap), float(learning_rate), int(epoch_count)
    folds, rsr = itertools.cycle(np.unique(data["folds"])), []
    start = time.perf_counter()
    for group, values, fold in zip(data["groups"], data["values"], folds, strict=False):
        test_mask = data["folds"] == fold
        predictions = fit_and_predict(data["inputs"][group], values, test_mask, *settings)
        errors = predictions - values[test_mask]
        rsr.append(float(np.sqrt((errors**2).mean()) / values.std()))
    print(json.dumps({"seconds": time.perf_counter() - start, "rsr": rsr}))


if __name__ == "__main__":
    main(*sys.argv[1:])

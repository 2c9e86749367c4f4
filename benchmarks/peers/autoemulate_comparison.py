"""AutoEmulate's comparison of its default emulators in one fold, with no search or bootstrap.

Argument: an .npz file of `inputs` and `values` [scenario, year, feature], and the mask `test_mask`.
It chooses its best emulator on the test scenarios, which favours it.
"""

import json
import sys
import time

import numpy as np
import torch
from autoemulate import AutoEmulate


def main(path):
    data = np.load(path)
    inputs, values, test_mask = data["inputs"], data["values"], data["test_mask"]
    training, test = (
        tuple(torch.tensor(a[mask], dtype=torch.float32).flatten(0, 1) for a in (inputs, values))
        for mask in (~test_mask, test_mask)
    )
    start = time.perf_counter()
    comparison = AutoEmulate(
        *training,
        test_data=test,
        model_params={},
        n_bootstraps=None,
        random_seed=0,
        show_progress_bar=False,
    )
    seconds, best = time.perf_counter() - start, comparison.best_result()
    errors = (best.model.predict_mean(test[0]) - test[1]).detach().numpy()
    rsr = np.median(np.sqrt((errors**2).mean(axis=0)) / values.std(axis=(0, 1)))
    print(json.dumps({"seconds": seconds, "rsr": float(rsr), "best": best.model_name}))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""OLS2 in every fold and on all scenarios, by statsmodels or by scikit-learn.

Arguments: the .npz file of `benchmarks.sample`, the library, and the number of repeats.
"""

import json
import sys
import time
import warnings

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression


def predict_with_statsmodels(terms, values, test_terms):
    terms, test_terms = sm.add_constant(terms), sm.add_constant(test_terms)
    return np.array([sm.OLS(series, terms).fit().predict(test_terms) for series in values])


def predict_with_sklearn(terms, values, test_terms):
    # The default `tol` truncates directions that the data determine, which changes the RSR.
    return LinearRegression(tol=1e-12).fit(terms, values.T).predict(test_terms).T


def cross_validate(data, fit_and_predict):
    """Return each target's RSR. Targets with the same inputs are passed to one call."""
    values, folds = data["values"], data["folds"]
    predictions = np.empty_like(values)
    for group, inputs in enumerate(data["inputs"]):
        targets = np.flatnonzero(data["groups"] == group)
        group_values = values[targets]
        inputs = (inputs - inputs.mean((0, 1))) / inputs.std((0, 1))
        terms = np.concatenate([inputs, inputs**2], axis=-1)
        term_count = terms.shape[-1]
        for test_mask in np.unique(folds)[:, None] == folds:
            outputs = fit_and_predict(
                terms[~test_mask].reshape(-1, term_count),
                group_values[:, ~test_mask].reshape(len(targets), -1),
                terms[test_mask].reshape(-1, term_count),
            )
            shape = len(targets), test_mask.sum(), -1
            predictions[targets[:, None], test_mask] = outputs.reshape(shape)
        all_values = group_values.reshape(len(targets), -1)
        fit_and_predict(terms.reshape(-1, term_count), all_values, terms[0])
    return np.sqrt(((predictions - values) ** 2).mean(axis=(1, 2))) / values.std(axis=(1, 2))


def main(path, library, repeat_count):
    functions = {"statsmodels": predict_with_statsmodels, "scikit-learn": predict_with_sklearn}
    data, times = dict(np.load(path)), []
    for _ in range(int(repeat_count)):
        start = time.perf_counter()
        rsr = cross_validate(data, functions[library])
        times.append(time.perf_counter() - start)
    print(json.dumps({"seconds": min(times), "rsr": rsr.tolist()}))


if __name__ == "__main__":
    # statsmodels warns of the collinear inputs in every fit.
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])

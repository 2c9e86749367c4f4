import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from emulators.forms.polynomial import Polynomial
from tests.support.training_sets import build_training_set
from training.forms.polynomial.least_squares import solve_least_squares
from training.forms.polynomial.ridge_folds import predict_ridge_folds


@pytest.mark.parametrize(("order", "degree"), [("linear", 1), ("products", 2)])
@pytest.mark.parametrize("offset", [0, 3, 1e4])
def test_ridge_folds_match_scikit_learn_refitted_in_each_fold(order, degree, offset):
    rng, folds = np.random.default_rng(0), np.arange(9) % 3
    series, values = rng.normal(size=(10, 9, 4)), rng.normal(5, 2, (10, 9, 2))
    series[:, folds == 0, 0] += offset
    series[..., 3] = folds == 1
    weights = rng.uniform(0.5, 2, (10, 9)) * (rng.random((10, 9)) > 0.2)
    training_set = build_training_set(series, values, row_weights=weights, resolution=np.zeros(4))
    penalties, years = np.array([1e-4, 0.1]), np.array([9, 4])
    paths = predict_ridge_folds(Polynomial(order), penalties, training_set, folds, years)
    for fold, path in zip(range(3), paths, strict=True):
        row_mask = (weights > 0) & (folds != fold)
        # An input that is constant in the training folds has no effect.
        inputs = series[..., np.ptp(series[row_mask], axis=0) > 0]
        scaler = StandardScaler().fit(inputs[row_mask], sample_weight=weights[row_mask])
        test_inputs = inputs[years][:, folds == fold].reshape(6, -1)
        terms, test_terms = (
            PolynomialFeatures(degree).fit_transform(scaler.transform(rows))
            for rows in (inputs[row_mask], test_inputs)
        )
        for penalty, actual in zip(penalties, path, strict=True):
            reference = Ridge(penalty * weights[row_mask].sum())
            reference.fit(terms, values[row_mask], weights[row_mask])
            np.testing.assert_allclose(actual, reference.predict(test_terms), rtol=1e-6)


@pytest.mark.parametrize("smallest_exponent", [-2, -6, -9])
def test_ill_conditioned_and_singular_terms_match_singular_value_decomposition(smallest_exponent):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(count, 30)))[0] for count in (200, 36))
    terms = left * np.logspace(0, smallest_exponent, 30) @ right.T
    outputs = terms @ rng.normal(size=(36, 2)) + rng.normal(0, 0.01, (200, 2))
    expected = np.linalg.lstsq(terms, outputs, rcond=1e-10)[0]
    actual = solve_least_squares(terms, outputs, np.zeros(36))
    tolerance = 1e-13 / 10.0**smallest_exponent + 1e-11
    np.testing.assert_allclose(terms @ actual, terms @ expected, atol=0.01 * tolerance)
    np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())

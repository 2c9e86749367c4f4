import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from emulators.data.errors import EmulithError
from tests.support import synthetic
from tests.support.emulator_cases import CASES
from training import EmulatorRegressor

(CLIMATE, _), IMPACTS = synthetic.build_tables()
X = CLIMATE[["global_temperature", "year"]]
Y = np.column_stack(
    [table.value for _, table in IMPACTS.query("region == 'north'").groupby("sector")]
)
RUN_LENGTH = len(synthetic.YEARS)


@parametrize_with_checks(
    [
        EmulatorRegressor("ols1", run_length=1),
        EmulatorRegressor("ols2", run_length=1, ridge=0.01),
        EmulatorRegressor("mlp", run_length=1, hidden=(8,), epochs=3),
    ]
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_settings_are_attributes_and_parameters():
    regressor = EmulatorRegressor("ols1", run_length=RUN_LENGTH, ridge=0.1)
    assert regressor.ridge == 0.1 and regressor.set_params(ridge=0.2).ridge == 0.2
    regressor.ridge, regressor.memory = 1e6, {"lags": 1}
    parameters = clone(regressor).get_params()
    assert (parameters["ridge"], parameters["memory"]) == (1e6, {"lags": 1})
    assert regressor.fit(X, Y).score(X, Y) < 0.01


def test_unknown_setting_is_rejected_by_fit():
    with pytest.raises(EmulithError, match="rigde"):
        EmulatorRegressor("ols1", run_length=RUN_LENGTH).set_params(rigde=1).fit(X, Y)


@pytest.mark.parametrize("case", CASES)
def test_every_form_fits_in_pipeline(case):
    regressor = EmulatorRegressor(run_length=RUN_LENGTH, **CASES[case])
    pipeline = clone(make_pipeline(StandardScaler(), regressor)).fit(X, Y)
    assert pipeline.predict(X).shape == Y.shape and pipeline.score(X, Y) > 0.5


def test_polynomial_matches_scikit_learn():
    regressor = EmulatorRegressor("ols2i", run_length=RUN_LENGTH).fit(X, Y[:, 0])
    reference = make_pipeline(StandardScaler(), PolynomialFeatures(), LinearRegression())
    np.testing.assert_allclose(regressor.predict(X[:7]), reference.fit(X, Y[:, 0]).predict(X[:7]))


def test_grid_search_selects_memory():
    grid = {"form": ["ols1", "ols2"], "memory": [{}, {"cumulative": True}]}
    search = GridSearchCV(EmulatorRegressor(run_length=RUN_LENGTH), grid, cv=GroupKFold(3))
    search.fit(X, Y[:, 1], groups=CLIMATE.gcm)
    assert search.best_params_["memory"] == {"cumulative": True} and search.best_score_ > 0.99


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (np.arange(100), X.columns, "multiple of `run_length`"),
        (np.random.default_rng(0).permutation(len(X)), X.columns, "same increasing years"),
        (np.random.default_rng(0).permutation(len(X)), X.columns[:1], "not evenly spaced"),
    ],
)
def test_incomplete_runs_are_rejected(rows, columns, message):
    with pytest.raises(EmulithError, match=message):
        EmulatorRegressor("ols1", run_length=RUN_LENGTH).fit(X[columns].iloc[rows], Y[rows])

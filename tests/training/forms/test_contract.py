"""The contract of every form. tests/emulators/inference checks that `step` equals `predict`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import emulators
from emulators.tables import read_ensemble
from tests.support import synthetic
from tests.support.emulator_cases import CASES, COMMON, fit_emulator
from training import cross_validate, fit
from training.forms import TRAINERS

parametrize_cases = pytest.mark.parametrize("case", CASES)
# A shared network and `auto` fit a sector's regions together.
INDEPENDENT_CASES = [case for case in CASES if case not in ("shared", "auto")]
DRIVERS, IMPACTS = synthetic.build_tables()


def cross_validate_case(ensemble, case, **settings):
    return cross_validate(ensemble, COMMON | {"emulators": {case: CASES[case] | settings}})


def test_every_savable_form_has_case():
    savable = {name for name, trainer in TRAINERS.items() if trainer.savable}
    assert savable == {case["form"] for case in CASES.values()}


@pytest.mark.parametrize("form", ["ols1", "ols2", "ols2i", "mlp", "lstm", "anfis", "gp", "auto"])
def test_defaults_outperform_year_only_baseline(form):
    settings = COMMON | {"targets": {}, "cv": ["gcm"], "emulators": {form: {}}}
    result = cross_validate(synthetic.build_ensemble(), settings)
    assert result.ranking["score"][0] < 0.6 * result.ranking["year_only"][0]


@parametrize_cases
def test_save_and_load_round_trip(case):
    fit_emulator(case).save("saved.emu")
    loaded = emulators.load("saved.emu")
    pd.testing.assert_frame_equal(loaded.predict(DRIVERS), fit_emulator(case).predict(DRIVERS))
    assert emulators.info(loaded) == emulators.info(fit_emulator(case))


@parametrize_cases
def test_fit_and_prediction_are_invariant_to_row_and_column_order(case):
    *drivers, impacts = (
        table.sample(frac=1, random_state=1).iloc[:, ::-1] for table in (*DRIVERS, IMPACTS)
    )
    refitted = fit(read_ensemble(drivers[::-1], impacts), **COMMON, **CASES[case])
    index_columns = ["gcm", "rcp", "sector", "region", "year"]
    expected = fit_emulator(case).predict(DRIVERS).set_index(index_columns)
    actual = refitted.predict(drivers).set_index(index_columns).loc[expected.index]
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("case", ["mlp", "lstm", "anfis"])
def test_seed_changes_predictions(case):
    other = fit(synthetic.build_ensemble(), **COMMON, **CASES[case], seed=1)
    assert not np.allclose(other.predict(DRIVERS).value, fit_emulator(case).predict(DRIVERS).value)


@pytest.mark.parametrize("case", INDEPENDENT_CASES)
def test_target_fit_is_independent_of_other_targets(case):
    ensemble = synthetic.build_ensemble()
    joint_result, single_result = (
        cross_validate_case(e, case) for e in (ensemble, ensemble.select_targets(np.array([2])))
    )
    np.testing.assert_allclose(
        single_result.predictions[case, "random"][0],
        joint_result.predictions[case, "random"][2],
        atol=1e-4,
    )


@parametrize_cases
def test_test_fold_does_not_leak_into_fit(case):
    ensemble = synthetic.build_ensemble()
    test_mask = (ensemble.scenarios["gcm"] == "hot").to_numpy()
    # One held-out scenario keeps its drivers, as a probe of the fold's models.
    probe, *others = np.flatnonzero(test_mask)
    drivers, values = ensemble.drivers.values.copy(), ensemble.values.copy()
    drivers[others] *= np.linspace(1, 3, drivers.shape[1])[:, None]
    values[:, test_mask] = 5 - 3 * values[:, test_mask]
    changed = replace(ensemble, values=values, drivers=replace(ensemble.drivers, values=drivers))

    config = COMMON | {"cv": ["gcm"], "emulators": {case: CASES[case]}}
    before, after = (
        cross_validate(e, config).predictions[case, "gcm"] for e in (ensemble, changed)
    )
    np.testing.assert_allclose(after[:, probe], before[:, probe], atol=1e-6)
    assert not np.allclose(after[:, ~test_mask], before[:, ~test_mask], atol=1e-2)


@parametrize_cases
def test_predictions_are_causal(case):
    climate, economy = DRIVERS
    modified_temperature = climate.global_temperature.where(climate.year <= 2015, 0.5)
    before = fit_emulator(case).predict(DRIVERS)
    after = fit_emulator(case).predict(
        [climate.assign(global_temperature=modified_temperature), economy]
    )
    early_mask = before.year <= 2015
    np.testing.assert_allclose(after.value[early_mask], before.value[early_mask], atol=1e-12)
    assert not np.allclose(after.value[~early_mask], before.value[~early_mask])


@parametrize_cases
def test_constant_target_and_missing_scenario_are_supported(case):
    impacts = IMPACTS.query("not (sector == 'sea' and gcm == 'hot' and rcp == 'rcp45')").copy()
    impacts.loc[(impacts.sector == "heat") & (impacts.region == "north"), "value"] = 7.0
    result = cross_validate_case(read_ensemble(DRIVERS, impacts), case)
    constant_mask = (result.metrics.sector == "heat") & (result.metrics.region == "north")
    assert result.metrics[constant_mask][["r", "rsr"]].isna().all(axis=None)
    assert (result.metrics[constant_mask].rmse < 1e-9).all()
    assert result.metrics[~constant_mask].notna().all(axis=None)

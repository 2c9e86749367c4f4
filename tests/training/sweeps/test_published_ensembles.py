"""Each published ensemble's own configuration, with a quadratic as its emulator."""

import numpy as np
import pandas as pd
import pytest

from training.config.sweep import SweepConfig
from training.settings import read_yaml
from training.sweeps.execution import execute_plan
from training.sweeps.plan import plan_sweep
from training.workflows.sweep.data import read_data


@pytest.fixture
def run_quadratic(shared_data):
    def run(name):
        directory = shared_data / "ensembles" / name
        keys = read_yaml(directory / "sweep.yaml") | {"emulators": {"ols2": {}}}
        config = SweepConfig.parse(keys, name)
        return execute_plan(plan_sweep(config, read_data(config, directory)))

    return run


def test_sectors_without_a_time_axis_give_the_reference_median(run_quadratic):
    assert run_quadratic("fredi_sectors").metrics["rsr"].median() == pytest.approx(0.642, abs=5e-4)


@pytest.mark.parametrize("name", ["cmip6_global", "fredi_coastal", "pism_ppe"])
def test_quadratic_gives_the_reference_score(run_quadratic, shared_data, name):
    reference, targets = (
        pd.read_csv(shared_data / "ensembles" / file_name).query(
            "ensemble == @name", local_dict={"name": name}
        )
        for file_name in ("reference.csv", "reference_targets.csv")
    )
    metrics = run_quadratic(name).metrics.merge(targets)
    scores = np.exp(np.log(metrics["rsr"]).groupby(metrics["cv"]).mean())
    np.testing.assert_allclose(scores[reference["cv"]], reference["ols2"], atol=1e-3)

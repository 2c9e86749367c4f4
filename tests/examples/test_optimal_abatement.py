import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.export_cases import require_program

pytestmark = require_program("ipopt")


@pytest.fixture(scope="module")
def example():
    path = Path(__file__).parents[2] / "examples" / "optimal_abatement.py"
    return SimpleNamespace(**runpy.run_path(str(path)))


@pytest.fixture(scope="module")
def optimal_path(example):
    return example.solve_model(example.build_model())


def test_optimum_is_interior_and_independent_of_training_bounds(example, optimal_path):
    assert optimal_path.abatement.loc[:2095].between(0.01, 0.99).all()
    unbounded = example.solve_model(example.build_model(within_range=False))
    assert unbounded.to_numpy() == pytest.approx(optimal_path.to_numpy(), abs=1e-4)


def test_losses_match_step(example, optimal_path):
    damages = example.damages
    state = damages.start(baseline=example.BASELINE)
    for year, row in optimal_path.iterrows():
        gdp, population = example.gdp.loc[year], example.population.loc[year]
        drivers = {"global_temperature": row.warming, "gdp": gdp, "population": population}
        state, values = damages.step(state, drivers)
        weights = [(sector != "total") * gdp[region] for sector, region in damages.targets]
        assert row.loss == pytest.approx(np.dot(weights, values) / gdp.sum(), rel=1e-6)


def test_active_bound_is_reported(example):
    model = example.build_model()
    model.damages.feature["global_temperature", 2100].setub(1.5)
    with pytest.raises(RuntimeError, match="global_temperature is active in 2100"):
        example.solve_model(model)

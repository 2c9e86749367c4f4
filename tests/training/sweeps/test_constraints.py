"""The declarations `transform`, `zero_at`, `increasing_in` and `sum_of`, on synthetic runs."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import emulators
import training
from emulators import EmulithError
from emulators.cards import info
from emulators.model.serialization import read_archive
from emulators.model.unit_conversion import convert_output_unit
from emulators.tables import read_ensemble

pytestmark = pytest.mark.filterwarnings("ignore::emulators.RangeWarning")

YEARS = np.arange(2000, 2020)
ZERO, INCREASING = {"zero_at": {"warming": 0}}, {"increasing_in": ["warming"]}
MEMORY = {"means": 4, "filters": 10, "lags": 2, "cumulative": True}
FORMS = {
    "ols2i": {"form": "ols2i"},
    "mlp": {"form": "mlp", "hidden": [8, 8], "epochs": 15},
    "shared": {"form": "mlp", "hidden": [8], "epochs": 15, "shared": True},
    "lstm": {"form": "lstm", "hidden": [4], "epochs": 15},
    "anfis": {"form": "anfis", "epochs": 2},
    "gp": {"form": "gp", "inducing": 30, "sample": 60},
}
TOTAL = {"*": {"bounds": [0, None]}, "total": {"sum_of": ["heat", "ice"]}}


def build_drivers(warming, income):
    """Return a table from arrays that broadcast to [run, year]."""
    warming, income, years = np.broadcast_arrays(warming, income, YEARS[None])
    runs = np.repeat([f"run{index:03}" for index in range(len(years))], len(YEARS))
    columns = {"year": years, "warming": warming, "income": income}
    return pd.DataFrame({"run": runs} | {name: array.ravel() for name, array in columns.items()})


@cache
def build_tables():
    """`heat` is skewed, and `ice` saturates. The first run has no warming."""
    rng, ramp = np.random.default_rng(0), np.linspace(0, 1, len(YEARS))
    warming = np.linspace(0, 4, 16)[:, None] * (ramp + rng.uniform(0, 0.25, (16, len(YEARS))))
    income = rng.uniform(0, 1, warming.shape)
    heat = warming**4 * (1 - income / 2) * rng.lognormal(0, 0.05, warming.shape) / 10
    ice = 20 * (1 - np.exp(-warming))
    drivers, sectors = build_drivers(warming, income), {"heat": heat, "ice": ice}
    parts = [
        drivers[["run", "year"]].assign(sector=name, region=region, value=size * values.ravel())
        for name, values in (sectors | {"total": heat + ice}).items()
        for region, size in {"north": 1, "south": 2}.items()
    ]
    return drivers, pd.concat(parts)


def cross_validate(targets, form="ols2i", tables=None, **settings):
    config = {
        "emulators": {"model": FORMS.get(form, {"form": form}) | settings},
        "inputs": ["warming", "income"],
        "targets": targets,
        "cv": {"random": {"folds": 2}},
        "groups": "run",
    }
    return training.cross_validate(read_ensemble(*(tables or build_tables())), config)


def fit(*arguments, **settings):
    return cross_validate(*arguments, **settings).emulators["model"]


def predict(emulator, warming, income=0.5):
    """Return each sector's values in the north, [run, year]."""
    table = emulator.predict(build_drivers(warming, income)).query("region == 'north'")
    return {
        sector: rows["value"].to_numpy().reshape(-1, len(YEARS))
        for sector, rows in table.groupby("sector")
    }


def compute_increments(emulator, sector, stop):
    return np.diff(predict(emulator, np.linspace(0, stop, 30)[:, None])[sector][:, -1])


@pytest.mark.parametrize(("sector", "stop"), [("heat", 1), ("ice", 4.5)])
def test_increasing_in_removes_falling_loss_and_regrowing_ice(sector, stop):
    assert compute_increments(fit({}, "ols2"), sector, stop).min() < -0.01
    assert compute_increments(fit({"*": INCREASING}, "ols2"), sector, stop).min() >= -1e-12


def test_sum_of_repairs_total_that_bounds_break():
    warming = np.linspace(0, 4, 30)[:, None]
    values = predict(fit({"*": TOTAL["*"]}, "ols1"), warming)
    assert np.abs(values["total"] - values["heat"] - values["ice"]).max() > 1
    values = predict(fit(TOTAL, "ols1"), warming)
    assert (values["heat"] == 0).any()
    np.testing.assert_array_equal(values["total"], values["heat"] + values["ice"])


@pytest.mark.parametrize("form", [*FORMS, "sklearn"])
def test_zero_and_total_are_exact_out_of_fold(form):
    settings = {"regressor": "KNeighborsRegressor"} if form == "sklearn" else {}
    targets = TOTAL | {"*": TOTAL["*"] | ZERO | {"transform": "asinh"}}
    result = cross_validate(targets, form, **settings)
    [values], simulated = result.predictions.values(), result.plan.ensemble.values
    assert not values[:, 0].any()
    np.testing.assert_allclose(values[4:], values[:2] + values[2:4], rtol=1e-6)
    assert np.median(np.abs(values - simulated)[4:]) < 0.25 * simulated[4:].std()


@pytest.mark.parametrize("form", ["ols2i", "mlp", "lstm", "gp"])
def test_zero_at_holds_on_constant_path_with_memory(form):
    point = {"zero_at": {"warming": 0.5}}
    emulator, income = fit({"*": point}, form, memory=MEMORY), np.linspace(0, 1, len(YEARS))
    values = predict(emulator, np.array([[0.5], [2.0]]), income)["total"]
    assert not values[0].any()
    assert np.abs(values[1]).max() > 0.1
    state = emulator.start()
    for year, value in zip(YEARS.tolist(), income, strict=True):
        state, step_values = emulator.step(state, {"year": year, "warming": 0.5, "income": value})
        assert not step_values.any()


@pytest.mark.parametrize("form", ["ols2i", "mlp", "shared"])
@pytest.mark.parametrize("others", [{}, ZERO | {"transform": "asinh"}], ids=["alone", "combined"])
def test_increasing_in_holds_for_each_year_of_any_path(form, others):
    emulator = fit({"*": INCREASING | others}, form, memory=MEMORY)
    rng, (lower, upper) = np.random.default_rng(0), emulator.training_range.accepted_bounds
    # Most values are at the ends of their range, where a slope is smallest.
    paths = lower + (upper - lower) * rng.beta(0.1, 0.1, (len(YEARS), 40, 2)).clip(1e-5, 1 - 1e-5)
    steps = [
        {"year": year, "warming": values[:, 0], "income": values[:, 1]}
        for year, values in zip(YEARS.tolist(), paths, strict=True)
    ]
    slopes = emulator.run_derivatives(emulator.start(), steps)["warming"]
    assert slopes.min() >= -1e-12 * slopes.max()
    assert (slopes.max(axis=(0, 1, 2)) > 0.1).all()


def test_auto_obeys_all_declarations():
    drivers, impacts = build_tables()
    tables = drivers, impacts.query("region == 'north'")
    result = cross_validate(TOTAL | {"*": TOTAL["*"] | ZERO | INCREASING}, "auto", tables)
    [out_of_fold] = result.predictions.values()
    assert not out_of_fold[:, 0].any()
    values = predict(result.emulators["model"], np.linspace(0, 4, 30)[:, None])
    np.testing.assert_array_equal(values["total"], values["heat"] + values["ice"])
    for name in "heat", "ice":
        assert not values[name][0].any()
        assert np.diff(values[name], axis=0).min() >= -1e-12
        assert values[name][-1, -1] > 10


def test_polynomial_increases_with_input_that_zero_at_leaves_free():
    drivers, _ = build_tables()
    formulas = {"rising": "warming * (1 + income)", "falling": "warming * (2 - income)"}
    impacts = pd.concat(
        drivers[["run", "year"]].assign(sector=name, region="north", value=drivers.eval(formula))
        for name, formula in formulas.items()
    )
    emulator = fit({"*": ZERO | {"increasing_in": "*"}}, tables=(drivers, impacts))
    warming, income = np.linspace(0, 4, 9)[:, None], np.linspace(0.01, 0.99, len(YEARS))
    values = predict(emulator, warming, income)
    np.testing.assert_allclose(values["rising"], warming * (1 + income))
    assert not values["falling"][0].any()
    assert np.diff(values["falling"], axis=0).min() > 0
    assert np.diff(values["falling"], axis=1).min() >= -1e-9


@pytest.mark.parametrize("transform", ["log", "asinh"])
def test_back_transform_estimates_the_mean(transform):
    rng = np.random.default_rng(0)
    warming = rng.uniform(0, 2, (200, len(YEARS)))
    drivers = build_drivers(warming, rng.uniform(0, 1, warming.shape))
    # The median is 39% below the mean, exp(warming).
    values = np.exp(warming + rng.normal(-0.5, 1, warming.shape)).ravel()
    impacts = drivers[["run", "year"]].assign(sector="heat", region="north", value=values)
    emulator = fit({"heat": {"transform": transform}}, "ols2", (drivers, impacts))
    assert emulator.predict(drivers)["value"].mean() == pytest.approx(values.mean())
    levels = np.array([[0.3], [1.0], [1.7]])
    np.testing.assert_allclose(predict(emulator, levels)["heat"][:, :1], np.exp(levels), rtol=0.15)


def test_declarations_survive_saving_and_unit_conversion():
    declarations = ZERO | INCREASING | {"transform": "asinh", "unit": "%"}
    emulator = fit({"*": declarations, "total": TOTAL["total"]}, memory={"means": 4})
    emulator.save("model.emu")
    loaded, warming = emulators.load("model.emu"), np.array([[0.0], [2.0]])
    assert read_archive("model.emu")[0]["format_version"] == 2
    assert loaded.outputs.sectors == emulator.outputs.sectors
    expected = predict(emulator, warming)["total"]
    np.testing.assert_array_equal(predict(loaded, warming)["total"], expected)
    converted = predict(convert_output_unit(loaded, "fraction"), warming)["total"]
    np.testing.assert_allclose(converted, expected / 100)
    card = " ".join(info(loaded).split())
    assert "heat, ice: %; fitted on the asinh scale; zero at warming = 0; increasing in" in card
    assert "total: %; zero at warming = 0; increasing in warming; the sum of heat + ice" in card


def test_total_is_out_of_range_with_its_parts():
    table = fit(TOTAL).predict(build_drivers(np.array([[1.0], [9.0]]), 0.5))
    assert table.query("sector == 'total'").groupby("run")["in_range"].mean().tolist() == [1, 0]


def test_nested_total_sums_the_parts_that_each_region_has():
    drivers, impacts = build_tables()
    impacts = pd.concat([impacts, impacts.query("sector == 'heat'").assign(sector="land")])
    impacts = impacts.query("sector != 'ice' or region == 'south'")
    targets = {"land": {"sum_of": "heat"}, "total": {"sum_of": ["land", "ice"]}}
    result = cross_validate(targets, tables=(drivers, impacts))
    values = predict(result.emulators["model"], np.array([[2.0]]))
    np.testing.assert_array_equal(values["total"], values["heat"])
    assert any("simulated total differs" in note for note in result.plan.notes)


@pytest.mark.parametrize("transform", [None, "asinh"])
def test_coefficients_reproduce_predictions(transform):
    targets = {"*": {"zero_at": {"warming": 0.5}, "transform": transform}}
    emulator = fit(targets if transform else targets | {"total": TOTAL["total"]})
    factors = {"intercept": 1, "warming": 2, "income": 0.25, "warming^2": 4, "income^2": 0.0625}
    rows = emulator.coefficients().query("sector == 'total' and region == 'north'")
    value = rows["coefficient"] @ rows["term"].map(factors | {"warming*income": 0.5})
    if transform:
        assert set(rows["inverse_transform"]) == {"sinh"}
        value = rows["scale"].iloc[0] * np.sinh(value)
    assert value == pytest.approx(predict(emulator, 2.0, 0.25)["total"][0, 0])


def test_table_refuses_total_of_bounded_parts():
    emulator = fit(TOTAL)
    with pytest.raises(EmulithError, match="total: a total of parts with `bounds`"):
        emulator.export("table.csv")
    emulator.export("table.csv", sectors=["heat", "ice"])
    assert set(pd.read_csv("table.csv")["sector"]) == {"heat", "ice"}


@pytest.mark.parametrize(
    ("targets", "settings", "message"),
    [
        ({"heat": {"transform": "log"}}, {}, "heat: `transform: log` needs positive values"),
        ({"heat": ZERO | {"transform": "log"}}, {}, "heat: .* excludes `zero_at`"),
        ({"ice": ZERO | {"bounds": [1, 2]}}, {}, "ice: `zero_at` needs `bounds` that include 0"),
        ({"ice": {"zero_at": {"warmin": 0}}}, {}, "targets.ice.zero_at.*warming"),
        ({"ice": {"increasing_in": "rain"}}, {}, "targets.ice.increasing_in"),
        ({"ice": INCREASING}, {"form": "lstm"}, "model: targets.ice: .* `increasing_in`"),
        ({"ice": INCREASING}, {"form": "anfis"}, "cannot guarantee `increasing_in`"),
        ({"ice": INCREASING}, {"stepwise": True}, "`stepwise` cannot guarantee"),
        ({"ice": INCREASING}, {"form": "mlp", "activation": "silu"}, "silu` is not monotone"),
        ({"ice": ZERO | {"increasing_in": "income"}}, {"form": "mlp"}, "that `zero_at` names"),
        ({"total": {"sum_of": ["heat", "sea"]}}, {}, "targets.total.sum_of"),
        ({"total": {"sum_of": "ice"}, "ice": {"sum_of": "total"}}, {}, "is circular"),
        ({"total": {"sum_of": "*"}, "ice": {"sum_of": "heat"}}, {}, "counts heat twice"),
        ({"total": {"sum_of": "*", "transform": "log"}}, {}, "has no `transform`"),
        ({"total": {"sum_of": "*", **ZERO}, "ice": ZERO}, {}, "`zero_at` .* heat does not"),
        ({"total": {"sum_of": "*", **INCREASING}}, {}, "`increasing_in` holds only if"),
        ({"*": {"bounds": [0, 9]}, "total": {"sum_of": "*"}}, {}, "`bounds` must follow"),
        ({"total": {"sum_of": "*", "unit": "K"}, "ice": {"unit": "m"}}, {}, "needs one unit"),
    ],
)
def test_impossible_declaration_is_refused_before_fitting(targets, settings, message, monkeypatch):
    monkeypatch.setattr("training.fitting.execute_plan", pytest.fail)
    with pytest.raises(EmulithError, match=message):
        cross_validate(targets, **settings)

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from emulators.model.outputs import Outputs
from tests.support import export_cases as cases
from tests.support import export_shapes as shapes

YEARS = np.arange(2001, 2027)


def evaluate_factor(row, prefix):
    """Evaluate one factor of a term in each year, as docs/exports.md specifies."""
    fields = row.filter(regex=f"^{prefix}_").dropna().rename(lambda name: name[2:])
    if fields.empty:
        return np.ones(len(YEARS))
    steps = cases.HISTORY + cases.PATH
    years, series = [step["year"] for step in steps], [step[fields.variable] for step in steps]
    base = cases.BASELINE.get(fields.variable)
    if "region" in fields:
        series, base = [entry[fields.region] for entry in series], base[fields.region]
    if fields["transform"] != "none":
        series = np.array(series)
        series = series - base if fields["transform"] == "anomaly" else np.log(series / base)
    series = pd.Series(np.interp(YEARS, years, series))
    match fields.get("memory"):
        case "mean":
            series = series.ewm(alpha=1 - np.exp(-row.time_step / fields.memory_years)).mean()
        case "filter":
            weight = 1 - np.exp(-row.time_step / fields.memory_years)
            series = pd.Series([0, *series]).ewm(alpha=weight, adjust=False).mean()[1:]
        case "lag":
            series = series.shift(int(fields.memory_years), fill_value=series[0])
        case "sum":
            series = series.cumsum()
    return series.to_numpy()


@pytest.mark.parametrize(
    ("case", "suffix"),
    [("filters", "csv"), ("ols2i", "xlsx"), ("stepwise", "csv"), ("memory", "csv")],
)
def test_table_reproduces_predict(case, suffix):
    emulator = cases.get_emulator(case)
    emulator.export(f"table.{suffix}", regions="south")
    table = (pd.read_csv if suffix == "csv" else pd.read_excel)(f"table.{suffix}")
    values = {}
    for target, rows in table.groupby(["sector", "region"]):
        total = sum(
            r.coefficient * evaluate_factor(r, "x") * evaluate_factor(r, "y")
            for _, r in rows.iterrows()
        )
        values[target] = np.maximum(total, rows.lower_bound.iloc[0])
    values = pd.DataFrame(values, YEARS).loc[[step["year"] for step in cases.PATH]]
    assert list(values) == [("heat", "south"), ("sea", "south")]
    cases.assert_matches_predict(values.to_numpy(), emulator, cases.PATH, list(values))
    warming = table[table.x_variable == "global_temperature"].iloc[0]
    assert list(warming[["unit", "x_unit", "x_base_from", "x_base_to"]]) == [
        "% of GDP",
        "K",
        2001,
        2005,
    ]


def test_memory_factor_has_separate_range():
    cases.get_emulator("memory").export("table.csv")
    table = pd.read_csv("table.csv").query("x_variable == 'global_temperature'")
    assert table.query("x_memory == 'sum'").x_most.min() > 10 * table.x_most.min()
    assert set(zip(table.trained_from, table.trained_to, strict=True)) == {(2001, 2030)}


def test_names_are_not_formulas():
    original = cases.get_emulator("ols1")
    targets = tuple(target._replace(region="=" + target.region) for target in original.targets)
    emulator = replace(original, outputs=Outputs(targets, original.outputs.sectors))
    emulator.export("table.csv")
    emulator.export("table.xlsx")
    assert set(pd.read_csv("table.csv").region) == {"'=north", "'=south"}
    assert set(pd.read_excel("table.xlsx").region) == {"=north", "=south"}


def test_each_target_has_its_training_range():
    emulator = cases.get_emulator("narrow")
    emulator.export("table.csv")
    table = pd.read_csv("table.csv").query("term == 'anomaly(global_temperature)'")
    full_range_upper = emulator.training_range.upper[0]
    assert list(table.x_most) == pytest.approx([0.5, full_range_upper, full_range_upper, 2.0])


def evaluate_shape_factor(row, prefix, years):
    """Evaluate one factor of an emulator of `export_shapes` in each of `years`."""
    fields = row.filter(regex=f"^{prefix}_").dropna().rename(lambda name: name[2:])
    if fields.get("variable") == "warming":
        series = np.interp(years, list(shapes.WARMING), list(shapes.WARMING.values()))
        if "memory" not in fields:
            return series
        decay = np.exp(-row.time_step / fields.memory_years)
        return lfilter([1 - decay], [1, -decay], series)
    value = shapes.STATIC_VALUES.get(fields.get("variable"), 1)
    if "category" in fields:
        value = value == fields.category
    return np.full(len(years), value[fields.region] if "region" in fields else value, float)


@pytest.mark.parametrize("case", ["filtered", "no_time_axis"])
def test_table_with_static_inputs_and_grid_reproduces_predict(case):
    shapes.get_emulator(case).export("table.xlsx")
    table = pd.read_excel("table.xlsx")
    years = np.arange(2001, 2011) if shapes.has_time_axis(case) else np.zeros(1)
    terms = table.apply(
        lambda row: pd.Series(
            row.coefficient * np.prod([evaluate_shape_factor(row, p, years) for p in "xy"], 0),
            years,
        ),
        axis="columns",
    )
    values = terms.groupby([table.lat, table.lon], sort=False).sum().T
    if shapes.has_time_axis(case):
        values = values.loc[shapes.PATH_YEARS]
    shapes.assert_matches_predict(values.to_numpy(), case)
    assert list(table)[:5] == ["sector", "lat", "lon", "term", "coefficient"]
    assert ("first_year" in table) == ("trained_from" in table) == shapes.has_time_axis(case)


def test_category_is_not_a_formula():
    shapes.get_emulator("no_time_axis").export("table.csv")
    assert "'" + shapes.CATEGORY in set(pd.read_csv("table.csv").x_category)

import base64
import itertools
import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from emulators.tables import read_ensemble
from tests.support import synthetic
from training.fitting import cross_validate
from training.forms.polynomial.trainer import Ols1Trainer
from training.report import frontiers, overview, reliability, series, skill, write_report
from training.report.scope import Scope
from training.sweeps.output_directory import write_results
from training.workflows.sweep.run_records import build_sweep_record

EMULATORS = {
    "line": {"form": "ols1", "inputs": ["global_temperature"]},
    "curve": {"form": "ols2", "inputs": ["global_temperature", "gdp"]},
    "trend": {"form": "ols1", "inputs": ["global_temperature", "gdp", "year"]},
    "memory": {"form": "ols2", "inputs": ["global_temperature", "gdp"], "memory": {"means": 9}},
}


@pytest.fixture(scope="module")
def result():
    drivers, impacts = synthetic.build_tables()
    larger = impacts.assign(sector=impacts["sector"] + "_large", value=10 * impacts["value"])
    ensemble = read_ensemble(drivers, pd.concat([impacts, larger]).assign(unit="%"))
    comparisons = {"First": ["line", "curve"], "Second": ["memory"]}
    config = {"emulators": EMULATORS, "cv": ["random", "gcm"], "comparisons": comparisons}
    return cross_validate(replace(ensemble, source="Synthetic runs"), config)


def render_page(result):
    write_report(result, "page.html")
    return Path("page.html").read_text(encoding="utf-8")


def test_page_has_paper_figures_and_no_external_resources(result):
    page = render_page(result)
    labels = re.findall(r"as (?:Figs?\.|Table) (\d+)\S* of Takakura", page)
    assert labels == ["2", "2", "8", "11", "6", "7", "7"]
    assert "The data are synthetic" in page
    assert f"{result.ranking['year_only'][0]:.3f}" in page
    assert re.findall(r"https?://[^\"]*|\bsrc=", page) == ["http://www.w3.org/2000/svg"]


def test_boxes_are_quartiles_over_regions(result):
    chart = next(skill.build_comparison_figures(Scope(result))).views[("gcm left out",)].data
    rows_of_emulator = result.metrics.query(
        "emulator == 'curve' and cv == 'gcm' and sector == 'sea'"
    )
    box = chart["boxes"][list(dict(chart["legend"])).index("curve")][
        chart["categories"].index("sea")
    ]
    np.testing.assert_allclose(
        box, np.percentile(rows_of_emulator["r"], [0, 25, 50, 75, 100]), rtol=1e-4
    )


def test_comparison_over_max_boxes_uses_one_row_per_emulator(result, monkeypatch):
    monkeypatch.setattr(skill, "MAX_BOXES", 1)
    many_chart, single_chart = (
        figure.views[("gcm left out",)] for figure in skill.build_comparison_figures(Scope(result))
    )
    assert (many_chart.kind, single_chart.kind) == ("boxRows", "boxes")
    assert list(dict(many_chart.data["legend"])) == ["line", "curve"]


def test_each_emulator_is_described(result):
    rows = overview.build_configuration_figure(Scope(result)).views[()].rows
    assert rows[-1] == ["memory", "ols2, means [9.0]", "global_temperature, gdp"]


def test_coverage_names_the_worst_group(result):
    rows = reliability.build_coverage_figure(Scope(result)).views[("gcm left out",)].rows
    name, pooled, _, worst, group = rows[0]
    rows_of_emulator = (
        result.tables.coverage.set_index(["emulator", "cv"]).sort_index().loc[name, "gcm"]
    )
    fractions = {
        group_name: part["covered"].sum() / part["values"].sum()
        for group_name, part in rows_of_emulator.groupby("group")
    }
    assert (
        pooled.text == f"{rows_of_emulator['covered'].sum() / rows_of_emulator['values'].sum():.1%}"
    )
    assert (worst.text, fractions[group]) == (
        f"{min(fractions.values()):.1%}",
        min(fractions.values()),
    )


def test_beta_regression_recovers_known_curve():
    x = np.geomspace(1, 1000, 400)
    mean = expit(0.4 * np.log(x) - 0.5)
    curve, fitted = frontiers.fit_beta_curve(
        x, np.random.default_rng(0).beta(80 * mean, 80 - 80 * mean)
    )
    np.testing.assert_allclose(fitted, expit(0.4 * np.log(curve) - 0.5), atol=0.015)


@pytest.mark.parametrize("max_value_count", [10**6, 3000])
def test_embedded_series_respect_size_limit_and_match_predictions(
    result, monkeypatch, max_value_count
):
    monkeypatch.setattr(series, "MAX_OVERVIEW_VALUES", max_value_count)
    chart, ensemble = (
        series.build_series_figures(Scope(result))[1].views[()].data,
        result.plan.ensemble,
    )
    block = chart["blocks"][-1]
    differences = np.frombuffer(zlib.decompress(base64.b64decode(block["values"])), np.uint8)
    assert differences.size <= max_value_count
    shape = -1, *(len(block[axis]) for axis in ("targets", "scenarios", "years"))
    levels = differences.reshape(shape).cumsum(axis=-1, dtype=np.uint8)
    low, step = np.frombuffer(base64.b64decode(block["scales"]), "<f4").reshape(2, *shape[:2], 1, 1)
    scenarios = list(ensemble.scenarios[["rcp", "gcm"]].itertuples(index=False, name=None))
    indices = np.ix_(
        [ensemble.targets.index(target) for target in block["targets"]],
        [scenarios.index((rcp, gcm)) for _, rcp, gcm in block["scenarios"]],
        np.searchsorted(ensemble.years, block["years"]),
    )
    pairs = itertools.product(chart["emulators"], Scope(result).schemes)
    expected = np.array(
        [v[indices] for v in (ensemble.values, *map(result.predictions.get, pairs))]
    )
    assert (np.abs(low + step * levels - expected) <= 0.51 * step).all()


def test_subsampled_table_starts_with_the_worst_targets_of_all_sectors(result, monkeypatch):
    monkeypatch.setattr("training.report.scope.MAX_SECTORS", 1)
    monkeypatch.setattr(series, "MAX_TARGETS", 3)
    rows = series.build_series_figures(Scope(result))[0].views[()].rows
    worst = result.find_worst_targets(result.ranking["emulator"][0], 3)
    assert len(rows) <= 4
    np.testing.assert_allclose([row[1].value for row in rows[:3]], worst["rsr"])


def test_report_names_leaking_scheme():
    drivers, impacts = synthetic.build_tables()
    correlated_impacts = pd.concat(impacts.assign(ssp=ssp) for ssp in ("ssp1", "ssp2"))
    config = {"emulators": {"line": EMULATORS["line"]}, "cv": ["random"]}
    page = render_page(cross_validate(read_ensemble(drivers, correlated_impacts), config))
    assert "differ in ssp share their noise" in page
    assert "random (leaks)" in page
    assert "Do not use the scores of “random”" in page
    assert "The data are synthetic" not in page


def test_a_failed_emulator_is_reported_and_not_logged_as_a_model(monkeypatch):
    fit = Ols1Trainer.fit

    def fit_with_nan_means(trainer, training_sets, context):
        fits = fit(trainer, training_sets, context)
        return [[replace(model, mean=model.mean * np.nan) for model in models] for models in fits]

    monkeypatch.setattr(Ols1Trainer, "fit", fit_with_nan_means)
    result = cross_validate(synthetic.build_ensemble(), {"emulators": {"line": EMULATORS["line"]}})
    page = render_page(result)
    assert "Failed models" in page
    assert "No emulator has a score" in page
    run = build_sweep_record(result, Path(), write_results(result, Path()), Path("scratch"))
    assert [child["metrics"]["failed_targets"] for child in run["children"]] == [4, 4]
    assert not any("emulator" in child for child in run["children"])


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(value=1.0),
        lambda table: table.query("year == 2030"),
        lambda table: table.query("gcm == 'hot' and sector == 'sea' and region == 'north'"),
        lambda table: table.query("not (gcm == 'hot' and sector == 'sea')"),
    ],
    ids=["constant", "one year", "one target and label", "unbalanced"],
)
def test_degenerate_ensemble_gives_report(change):
    drivers, impacts = synthetic.build_tables()
    ensemble = read_ensemble(drivers, change(impacts))
    page = render_page(cross_validate(ensemble, {"emulators": {"line": EMULATORS["line"]}}))
    assert "Simulated against emulated" in page
    assert not re.search(r">nan|nan%", page)

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.stats import qmc

from emulators import EmulithError
from emulators.analysis import design_first_runs, design_next_runs
from emulators.analysis.design_selection import (
    NUGGET,
    compute_matern,
    compute_squared_distances,
    select_candidates,
)
from emulators.tables import read_ensemble
from tests.support.analysis_cases import BY_MEMBER, FORCING, fit_mixed_emulator
from training import fit

UNIT_SQUARE = {"a": (0, 1), "b": (0, 1)}


def test_first_design_is_latin_hypercube_with_low_discrepancy():
    points = design_first_runs(dict.fromkeys("abc", (0, 1)), 30).runs[list("abc")].to_numpy()
    assert (np.arange(30) == np.sort((points * 30).astype(int), axis=0).T).all()
    random_designs = (qmc.LatinHypercube(3, rng=seed).random(30) for seed in range(20))
    assert qmc.discrepancy(points) < min(map(qmc.discrepancy, random_designs))


def test_table_of_ranges_gives_each_distribution():
    Path("ranges.csv").write_text(
        "Parameter,Distribution,Min,Max,mode,mean,SD,values\n"
        "a,,1,3,,,,\nb,log-uniform,0.01,100,,,,\nc,triangular,0,4,1,,,\nd,normal,0,,,1,2,\n"
        "e,lognormal,,,,3,1,\nf,,,,,,,NA|EU|AS|AF\ng,,,,,,,7\n"
    )
    runs = design_first_runs("ranges.csv", 2000).runs
    expected = {
        "a": stats.uniform(1, 2),
        "b": stats.loguniform(0.01, 100),
        "c": stats.triang(0.25, 0, 4),
        "d": stats.truncnorm(-0.5, np.inf, 1, 2),
    }
    for name, distribution in expected.items():
        assert stats.kstest(runs[name], distribution.cdf).statistic < 1e-3
    assert (runs.e.mean(), runs.e.std()) == pytest.approx((3, 1), abs=0.02)
    assert runs.f.value_counts().to_dict() == dict.fromkeys(["NA", "EU", "AS", "AF"], 500)
    assert (runs.g == 7).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input,lower,upper\na,2,1", "`lower` .2. exceeds `upper`"),
        ("input,lower,upper\na,0,1\na,0,2", "repeated: a"),
        ("input,lower,upper\na,0,\nb,0,1", "uniform distribution takes lower, upper"),
        ("input,lower,upper\na,0,high", "`upper` must be a number"),
        ('input,lower,upper\na,0,"1,000"', "ambiguous"),
        ("input,lower,uper\na,0,1", "Did you mean 'upper'"),
        ("input,distribution,lower,upper\na,loguniform,0,1", "`lower` must be positive"),
        ("input,distribution,lower,upper\na,beta,0,1", "Unknown distribution"),
        ("input,lower,values\na,0,1|2", "cannot be combined"),
        ("input,lower,upper\nmember,0,1", "none named 'member'"),
    ],
)
def test_invalid_ranges_are_refused(text, message):
    Path("ranges.csv").write_text(text + "\n")
    with pytest.raises(EmulithError, match=message):
        design_first_runs("ranges.csv", 10)


def test_greedy_selection_matches_direct_posterior_variance():
    candidates, existing, references = np.split(np.random.default_rng(0).random((90, 2)), [40, 46])

    def compute_variance(points):
        matrix, cross = (
            compute_matern(compute_squared_distances(points, other))[0]
            for other in (points, references)
        )
        weights = np.linalg.solve(matrix + NUGGET * np.eye(len(points)), cross)
        return np.mean(1 + NUGGET - (cross * weights).sum(axis=0))

    indices, fractions = select_candidates(candidates, existing, references, 3, lambda: None)
    points = existing
    for index, fraction in zip(indices, fractions, strict=True):
        variances = [compute_variance(np.vstack([points, candidate])) for candidate in candidates]
        assert index == np.argmin(variances)
        assert fraction == pytest.approx(min(variances) / compute_variance(existing), rel=1e-4)
        points = np.vstack([points, candidates[index]])


@pytest.mark.parametrize("form", ["gp", "ols2i"])
def test_next_runs_fill_gap_between_existing_runs(form):
    runs = design_first_runs(UNIT_SQUARE, 60).runs.query("a < 0.3 or a > 0.7")
    impacts = runs[["member"]].assign(value=np.sin(6 * runs.a) * runs.b + runs.a**2)
    emulator = fit(read_ensemble(runs, impacts), form, cv=BY_MEMBER)
    result = design_next_runs(emulator, 3, existing=None if form == "gp" else runs)
    assert result.runs.a.between(0.3, 0.7).sum() >= 2
    assert set(result.runs.member).isdisjoint(runs.member)
    # A Gaussian process omits the runs that the others determine.
    assert len(result.existing_runs) > len(runs) / 2
    assert (
        np.abs(np.subtract.outer(result.existing_runs.a.values, runs.a.values)).min(1).max() < 1e-6
    )
    assert len(result.plot_runs().axes[0].collections) == 2
    assert result.plot_variance().axes[0].lines[0].get_ydata()[-1] < 1


def test_next_runs_select_static_inputs_and_report_unknown_existing_runs():
    result = design_next_runs(fit_mixed_emulator(), 6, FORCING)
    assert list(result.runs) == ["member", "gain", "kind"]
    assert set(result.runs.kind) == {"A", "B"}
    assert "runs so far are unknown" in str(result)
    assert len(fit_mixed_emulator().predict([FORCING, result.runs])) == 6 * 2 * len(FORCING)


def test_scenarios_are_selected_if_no_static_input_varies():
    high = FORCING[FORCING.scenario == "high"]
    scenarios = pd.concat(
        high.assign(scenario=f"s{index}", forcing=high.forcing * scale)
        for index, scale in enumerate([0.1, 0.11, 0.9, 1.0])
    )
    options = {"existing": scenarios.query("scenario == 's0'"), "ranges": {"gain": 1, "kind": "A"}}
    runs = design_next_runs(fit_mixed_emulator(), 3, scenarios, **options).runs
    assert runs.scenario[0] in ("s2", "s3")
    assert sorted(runs.scenario) == ["s1", "s2", "s3"]
    with pytest.raises(EmulithError, match="only 3 distinct runs"):
        design_next_runs(fit_mixed_emulator(), 4, scenarios, **options)

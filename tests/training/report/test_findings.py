"""The headline's sentences, on ensembles whose weaknesses are known by construction."""

import numpy as np
import pandas as pd

from emulators.tables import read_ensemble
from training import cross_validate
from training.report import findings
from training.report.scope import Scope

SLOPES = {"low": 1.0, "lower": 0.8, "middle": 1.2, "high": 2.0}


def build_scope(modify_values, **settings):
    """Sweep `2 * warming` with a little noise, after `modify_values(table, noise)`."""
    keys = {"gcm": list("abcdef"), "rcp": list(SLOPES), "year": range(2000, 2030)}
    drivers = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    rng = np.random.default_rng(0)
    drivers["warming"] = drivers["rcp"].map(SLOPES) * rng.uniform(size=len(drivers))
    targets = [(sector, region) for sector in ("heat", "sea") for region in ("A", "B", "C")]
    table = drivers.merge(pd.DataFrame(targets, columns=["sector", "region"]), how="cross")
    noise = rng.normal(0, 0.05, len(table))
    table["value"] = 2 * table["warming"] + noise + modify_values(table, noise)
    config = {"inputs": ["warming"], "emulators": {"ols1": {}}, "cv": ["gcm"], **settings}
    return Scope(cross_validate(read_ensemble(drivers, table.drop(columns="warming")), config))


def test_noisy_region_and_group_are_named():
    scope = build_scope(lambda t, noise: noise * (9 * (t["region"] == "B") + 4 * (t["gcm"] == "d")))
    text = " ".join(findings.generate_findings(scope))
    assert "median over sectors: B (" in text
    assert "weakest held-out group is d (gcm)" in text


def test_only_the_sector_whose_intervals_fail_is_named():
    scope = build_scope(lambda table, noise: 0)
    assert "hold at least" in list(findings.generate_findings(scope))[-1]
    coverage = scope.result.tables.coverage
    coverage["covered"] = coverage["values"] * coverage["sector"].map({"heat": 0.88, "sea": 0.6})
    sentence = list(findings.generate_findings(Scope(scope.result)))[-1]
    assert "too few of the simulated values in sea (60%, " in sentence
    assert "heat" not in sentence


def test_group_on_which_the_first_emulator_is_last_is_named():
    # The quadratic is exact up to a warming of 1.2, beyond which the response is the line.
    scope = build_scope(
        lambda t, noise: 3 * (t["warming"] * (t["warming"] - 1.2)).clip(upper=0),
        emulators={"ols1": {}, "ols2": {}},
        cv=["rcp"],
    )
    scores = scope.result.tables.group_metrics.query("cv == 'rcp'")
    scores = scores.groupby(["group", "emulator"])["rsr"].median().unstack()
    first, second = scope.emulators
    group = (scores[first] / scores[second]).idxmax()
    expected = (
        f"{group} (rcp), with an error of {scores.at[group, first]:.0%}. There it is the worst of "
        f"2 emulators, and “{second}” has {scores.at[group, second]:.0%}."
    )
    assert expected in " ".join(findings.generate_findings(scope))

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from emulith.cli import main
from training.workflows.sensitivity import workflow


@pytest.mark.filterwarnings("ignore:.*samples have")
def test_outputs_agree_under_pattern_effect(monkeypatch, capsys):
    logged_runs = []
    monkeypatch.setattr(workflow, "log_command", lambda *run: logged_runs.append(run))
    assert main(["sensitivity", "--pattern-effect", "ar6", "--out", "out"]) == 0
    console = capsys.readouterr().out

    quantiles = pd.read_csv("out/quantiles.csv")
    assert list(quantiles) == ["quantity", "quantile", "value"]
    upper_limit = quantiles.set_index(["quantity", "quantile"]).value["ecs", 0.95]
    assert upper_limit == pytest.approx(24, abs=1)
    assert f"{upper_limit:.2f}" in console
    for name, key in {"pattern_effect": "ar6", "priors": "noninformative"}.items():
        table = pd.read_csv(f"out/{name}.csv", index_col=[0, 1, 2])
        assert table.value[key, "ecs", 0.95] == pytest.approx(upper_limit, rel=1e-3)
    samples = pd.read_csv("out/samples.csv")
    assert samples.ecs.quantile(0.95) == pytest.approx(upper_limit, rel=0.01)
    assert f"P(ECS > 10 K) = {np.mean(samples.ecs > 10):.1%}" in console

    ((name, _, metrics, _, files),) = logged_runs
    assert (name, metrics["ecs_p95"]) == ("sensitivity", pytest.approx(upper_limit))
    assert metrics["feedback_p50"] == pytest.approx(samples.feedback.median(), abs=0.01)
    assert sorted(files) == sorted(Path("out").glob("[!.]*"))
    assert sum(file.suffix == ".png" for file in files) == 9

    assert (
        main(
            [
                "simulate",
                "ebm",
                "--sensitivity",
                "out/samples.csv",
                "--members",
                "200",
                "--out",
                "ebm",
            ]
        )
        == 0
    )
    assert xr.load_dataset("ebm/drivers.nc").forcing.dims == ("member", "rcp", "year")

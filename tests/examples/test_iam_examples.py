import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import emulators
from physics.socioeconomics import ssp_pathways

ROOT = Path(__file__).parents[2]
PEERS_PYTHON = ROOT / ".peers" / "bin" / "python"


def run_example(name, *arguments):
    """Run an example as a program, and return its namespace."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def compute_world_loss(ssp, warming):
    """Return the world's loss in 2100, from one step and a weighted mean."""
    damages, economy = emulators.load("damages-polynomial"), ssp_pathways().sel(ssp=ssp)
    base_economy, final_economy = (
        {n: economy[n].sel(year=y) for n in ("population", "gdp")} for y in (2005, 2100)
    )
    state = damages.start(baseline={"global_temperature": 0, **base_economy})
    _, values = damages.step(state, {"global_temperature": warming, **final_economy})
    total = {
        r: v for (sector, r), v in zip(damages.targets, values, strict=True) if sector == "total"
    }
    return np.average(list(total.values()), weights=final_economy["gdp"].sel(region=list(total)))


def test_monte_carlo_counts_out_of_range_members(capsys):
    namespace = run_example("monte_carlo.py", "--members", 40, "--out", "losses.csv")
    table = pd.read_csv("losses.csv")
    assert table[["member", "region"]].nunique().tolist() == [40, 18] and table.year.max() == 2100
    assert f"\n{table[~table.in_range].member.nunique()} of 40 members" in capsys.readouterr().out

    years = np.arange(1850, 2101)
    paths = 14 + np.outer([3, 8, 100], (years - 2010).clip(0) / 90)
    result = namespace["predict_losses"](
        xr.DataArray(paths, {"member": range(3), "year": years}), "ssp2"
    )
    assert result.in_range.values.tolist() == [True, False, False]
    loss = result.loss.sel(member=0, region="World", year=2100).item()
    assert loss == pytest.approx(compute_world_loss("ssp2", 3))


@pytest.fixture(scope="module")
def iamc_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("iamc")
    run_example("iamc.py", "--out", output_directory / "damages.csv")
    return output_directory


def test_iamc_table_has_world_loss_for_rebased_warming(iamc_directory):
    scenarios, losses = (
        pd.read_csv(iamc_directory / name, index_col=["Scenario", "Region", "Variable"])
        for name in ("iamc_sample_scenarios.csv", "damages.csv")
    )
    warming = scenarios.loc["ssp5-rcp85", "World", "Temperature|Global Mean"]["1990":].astype(float)
    base_period_mean = np.interp(range(1991, 2011), warming.index.astype(int), warming).mean()
    row = losses.loc["ssp5-rcp85", "World", "Synthetic Loss"]
    assert row["2100"] == pytest.approx(
        compute_world_loss("ssp5", warming["2100"] - base_period_mean)
    )
    assert row["Unit"] == "% of GDP" and len(losses) == 2 * 18 * 10


def test_pyam_reads_iamc_table(iamc_directory):
    if not list(PEERS_PYTHON.parents[1].glob("lib/*/site-packages/pyam")):
        pytest.skip("needs pyam in .peers")
    program = (
        "import pyam; table = pyam.IamDataFrame('damages.csv');"
        "assert len(table.data) == 2 * 18 * 10 * 19 and table.unit == ['% of GDP'];"
        "assert table.check_aggregate('Synthetic Loss', atol=1e-6) is None"
    )
    subprocess.run([PEERS_PYTHON, "-c", program], cwd=iamc_directory, check=True)

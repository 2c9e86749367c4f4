import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

from emulators import EmulithError
from emulators.tables import read_ensemble
from emulith.cli import main
from tests.support.analysis_cases import BY_MEMBER, FORCING, fit_linear_emulator, fit_mixed_emulator
from training import fit
from training.workflows.analysis import constrain, design, sobol
from training.workflows.simulate import simulated

SOBOL = "sobol model.emu --samples 512 --out result"
CONSTRAIN = "constrain model.emu observed.csv --samples 100 --out result"
DESIGN = "design model.emu --runs 2 --out result/runs.csv"


@pytest.fixture(autouse=True)
def write_inputs_without_mlflow(monkeypatch):
    for module in "training.workflows.analysis.workflows", "emulith.analysis_options":
        monkeypatch.setattr(f"{module}.find_spec", lambda name: None)
    fit_linear_emulator().save("model.emu")
    Path("observed.csv").write_text("value,std\n1.5,0.1\n")


@pytest.mark.parametrize(
    ("command", "name"), [(SOBOL, "indices.csv"), (CONSTRAIN, "samples.nc"), (DESIGN, "runs.csv")]
)
def test_command_shows_progress_and_replaces_users_file_only_with_force(command, name, capsys):
    path = Path("result", name)
    path.parent.mkdir()
    path.write_text("user data")
    assert main(command.split()) == 1
    assert "Refusing to replace" in capsys.readouterr().err
    assert list(path.parent.iterdir()) == [path]
    assert main([*command.split(), "--force"]) == 0
    assert "100%" in capsys.readouterr().err
    assert path.read_bytes() != b"user data"
    assert not Path("mlruns").exists()


def test_input_is_never_replaced():
    Path("ranges.csv").write_text("input,lower,upper\na,0,1\n")
    with pytest.raises(EmulithError, match="is an input"):
        design("ranges.csv", 5, out="ranges.csv", force=True)


def test_first_design_refuses_options_of_next_runs():
    with pytest.raises(EmulithError, match="existing applies to an emulator's next runs"):
        design({"a": (0, 1)}, 5, existing="runs.csv")


def test_functions_write_nothing_without_out():
    assert sobol("model.emu").indices["first"].round(1).tolist() == [0.2, 0.8]
    assert len(constrain("model.emu", "observed.csv", sample_count=100).posterior) == 100
    assert {path.name for path in Path().iterdir()} == {"model.emu", "observed.csv"}


def test_posterior_file_is_a_table_of_drivers():
    assert main(CONSTRAIN.split()) == 0
    predicted = fit_linear_emulator().predict("result/posterior.csv")
    samples = xr.load_dataset("result/samples.nc")["value"].squeeze().to_pandas()
    assert predicted.set_index("member").value.to_dict() == pytest.approx(
        samples.to_dict(), abs=1e-3
    )


def test_column_option_renames_drivers():
    fit_mixed_emulator().save("model.emu")
    FORCING.rename(columns={"forcing": "erf"}).to_csv("drivers.csv", index=False)
    assert main(["sobol", "model.emu", "drivers.csv", "--column", "erf=forcing", "--out", "a"]) == 0
    assert (
        pd.read_csv("a/indices.csv").query("input == 'forcing' and year == 2000").total.max() == 0
    )


def test_names_with_dollar_signs_are_plotted_as_text():
    runs = design({"a$^$": (0, 1), "kind": ["$x^$", "y"]}, 20).runs
    impacts = runs[["member"]].assign(value=runs["a$^$"], sector="$_$", unit="$^$")
    emulator = fit(read_ensemble(runs, impacts), "ols1", cv=BY_MEMBER)
    sobol(emulator, sample_count=512, out="a")
    constrain(emulator, pd.DataFrame({"value": [0.5], "std": 0.1}), sample_count=100, out="a")
    design(emulator, 2, existing=runs).plot_runs().savefig("a/runs.png")
    assert len(list(Path("a").glob("*.png"))) == 5


def test_hadcrut5_is_refused_for_another_quantity():
    with pytest.raises(EmulithError, match="hadcrut5 observes temperature"):
        constrain("model.emu", "hadcrut5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("feedback,exchange\n1,1", "lacks the columns heat_capacity"),
        ("feedbak\n1", "Did you mean 'feedback'"),
        ("feedback,exchange,heat_capacity,deep_heat_capacity\n1,-1,8,90", "must be positive"),
    ],
)
def test_simulator_refuses_invalid_design(text, message):
    Path("design.csv").write_text(text + "\n")
    with pytest.raises(EmulithError, match=message):
        simulated("ebm", design="design.csv")


def test_analyses_import_no_training_library():
    code = "import sys, training.workflows.analysis; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"mlflow", "numba", "pydantic", "sklearn", "torch", "yaml"} & set(modules)


def test_early_sea_level_recovers_sliding_exponent_of_held_out_pism_member(shared_data):
    directory = shared_data / "ensembles" / "pism_ppe"
    drivers = [directory / "forcing.csv.gz", directory / "parameters.csv.gz"]
    impacts = pd.read_csv(directory / "impacts.csv.gz")
    ensemble = read_ensemble(drivers, impacts[impacts.member != "m100"])
    emulator = fit(ensemble, "mlp", memory={"filters": [30, 200]}, cv=BY_MEMBER)
    truth = impacts.query("member == 'm100' and rcp == 'rcp45'").drop(columns="member")
    result = constrain(
        emulator, truth[truth.year <= 2060], drivers, observation_error=0.1, sample_count=300
    )
    expected = pd.read_csv(drivers[1], index_col="member").ppq
    assert (
        result.posterior.ppq.quantile(0.02) < expected["m100"] < result.posterior.ppq.quantile(0.98)
    )
    assert result.posterior.ppq.std() < 0.7 * expected.std()
    final = result.projections.query("rcp == 'rcp45'").iloc[-1]
    assert final.prior_lower < final.lower < truth.value.iloc[-1] < final.upper < final.prior_upper

"""Full disks, and models that diverge."""

import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import emulators
from emulators import EmulithError
from emulators.tables import writing
from emulith.cli import main
from tests.support import stores, synthetic
from tests.support.sweep_cases import NETWORK, assert_same_results, write_config
from training import fit
from training.forms.polynomial.trainer import OlsTrainer
from training.workflows.sweep.workflow import prepare_sweep, sweep

pytestmark = pytest.mark.usefixtures("untracked")
COMMAND = ["sweep", "sweep.yaml", "--out", "out"]


def fill_disk(patch, directory, file_count):
    """Make writes under `directory` fail with ENOSPC after `file_count` files."""
    write_bytes, written = Path.write_bytes, []

    def write(path, content):
        if path.resolve().is_relative_to(Path(directory).resolve()):
            if len(written) >= file_count:
                write_bytes(path, content[: len(content) // 2])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            written.append(path)
        return write_bytes(path, content)

    patch.setattr(Path, "write_bytes", write)


def run_failing_sweep(capsys):
    assert main(COMMAND) == 1
    return capsys.readouterr().err.partition("emulith: error: ")[2]


def test_a_full_disk_keeps_the_stored_fits(fitted_keys, monkeypatch, capsys):
    task_count = len(prepare_sweep(write_config()).tasks)
    with monkeypatch.context() as patch:
        fill_disk(patch, "out", 2)
        assert "No space left on device. The fits already stored are kept." in run_failing_sweep(
            capsys
        )
    assert [path.name for path in Path("out/fits").glob(".*")] in ([], [".lock"])
    fitted_keys.clear()
    assert main(COMMAND) == 0
    assert len(fitted_keys) == task_count - 2
    sweep("sweep.yaml", "reference")
    assert_same_results("out", "reference")


@pytest.mark.parametrize(
    ("owner", "method", "failure"),
    [
        (writing, "write_csv", OSError(errno.ENOSPC, "No space left on device")),
        (xr.Dataset, "dump_to_store", RuntimeError("NetCDF: HDF error")),
    ],
)
def test_failed_result_write_needs_no_refit(
    owner, method, failure, fitted_keys, monkeypatch, capsys
):
    def fail(*_, **__):
        raise failure

    write_config()
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, fail)
        assert run_failing_sweep(capsys).startswith("Cannot write to out: ")
    fitted_keys.clear()
    assert main(COMMAND) == 0
    assert fitted_keys == []


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("form", ["mlp", "lstm"])
def test_diverging_network_is_reported_and_sweep_continues(form, capsys):
    divergent = NETWORK | {"form": form, "learning_rate": 1e12}
    write_config(emulators={"divergent": divergent, "line": {"form": "ols1"}})
    assert main(COMMAND) == 0
    assert "Failed: divergent diverged for heat/north, heat/south" in capsys.readouterr().out
    assert [path.name for path in Path("out/emulators").glob("*.emu")] == ["line.emu"]
    ranking = pd.read_csv("out/ranking.csv")
    assert ranking[["emulator", "failed"]].to_numpy().tolist() == [["line", 0], ["divergent", 4]]
    scored = pd.read_csv("out/metrics.csv").dropna(subset=["r", "rmse", "rsr", "bias"], how="all")
    assert list(scored.emulator) == ["line"] * 4


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_sweep_in_which_everything_diverges_is_still_reported_and_logged():
    result = sweep(write_config(emulators={"divergent": NETWORK | {"learning_rate": 1e12}}), "out")
    run = stores.build_run_record(result, Path("out"))
    assert run["metrics"]["failed_targets"] == 4
    assert "best_rsr" not in run["metrics"]
    assert ["emulator" in child for child in run["children"]] == [False]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scenario_count", [6, 9], ids=["in the folds", "in the final fit"])
def test_one_diverging_target_is_left_out_and_the_others_are_untouched(scenario_count, monkeypatch):
    # GDP differs by region, so each region has a separate training set.
    settings = {"inputs": ["global_temperature", "gdp"], "cv": "gcm"}
    drivers, reference = (
        synthetic.build_tables()[0],
        fit(synthetic.build_ensemble(), "ols1", **settings),
    )
    original_fit = OlsTrainer.fit

    def diverge(self, training_sets, context):
        fits = original_fit(self, training_sets, context)
        for training_set, [stack] in zip(training_sets, fits, strict=True):
            if len(training_set.group_ids) == scenario_count and 0 in training_set.targets:
                stack.parameters["coefficients"][..., training_set.targets == 0] = np.nan
        return fits

    monkeypatch.setattr(OlsTrainer, "fit", diverge)
    with pytest.warns(UserWarning, match="diverged for heat/north, which"):
        fit(synthetic.build_ensemble(), "ols1", **settings).save("partial.emu")
    partial, expected = emulators.load("partial.emu"), reference.predict(drivers)
    assert {(f["sector"], f["region"]) for f in partial.card["failures"]} == {("heat", "north")}
    expected = expected[(expected.sector != "heat") | (expected.region != "north")]
    actual, expected = partial.predict(drivers), expected.reset_index(drop=True)
    ends = ["lower", "upper"]
    pd.testing.assert_frame_equal(actual.drop(columns=ends), expected.drop(columns=ends))
    # The targets of a sector share information on their errors, so the intervals change slightly.
    np.testing.assert_allclose(actual.upper - actual.lower, expected.upper - expected.lower, 0.1)


def test_fit_refuses_to_return_a_diverged_emulator():
    with pytest.raises(EmulithError, match="it diverged"):
        fit(synthetic.build_ensemble(), **NETWORK, learning_rate=1e12, cv="gcm")

"""A sweep that is killed, interrupted, changed or run twice at once loses and mixes nothing."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import emulators
from emulith.cli import main
from tests.support import stores, synthetic
from tests.support.sweep_cases import NETWORK, POLYNOMIALS, assert_same_results, write_config
from training.sweeps import plan
from training.workflows.sweep.workflow import prepare_sweep, sweep

# The command line, which signals itself just before its nth file is renamed to its final path.
SELF_SIGNALLING_SCRIPT = """
import itertools, os, sys, time
from emulith.cli import main

count = itertools.count(1)

def watch(event, arguments):
    if event == "os.rename" and "out" in arguments[1].split(os.sep):
        if next(count) == int(sys.argv[2]):
            os.kill(os.getpid(), int(sys.argv[1]))
            time.sleep(60)

sys.addaudithook(watch)
sys.exit(main(["sweep", "sweep.yaml", "--out", "out"]))
"""


def run_signalled_sweep(signal_number, file_number):
    command = [
        sys.executable,
        "-c",
        SELF_SIGNALLING_SCRIPT,
        str(int(signal_number)),
        str(file_number),
    ]
    # A shell's background jobs ignore Ctrl-C, and so would their children.
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def list_stored_keys():
    return {path.name for path in Path("out/fits").glob("[!.]*")}


def test_resume_after_sigkill_and_sigint_fits_only_pending_tasks(fitted_keys, request):
    config = write_config(emulators={"network": NETWORK, **POLYNOMIALS})
    keys = {task.key for task in prepare_sweep(config).tasks}

    assert run_signalled_sweep(signal.SIGKILL, 3).returncode == -signal.SIGKILL
    assert len(list_stored_keys()) == 2
    inodes = {key: Path("out/fits", key).stat().st_ino for key in list_stored_keys()}
    interrupted = run_signalled_sweep(signal.SIGINT, 3)
    assert interrupted.returncode == 130
    assert interrupted.stderr.endswith("emulith: interrupted\n")
    assert "Traceback" not in interrupted.stderr
    assert f"{len(keys) - 2} of {len(keys)} tasks to fit" in interrupted.stdout
    pending_keys = keys - list_stored_keys()
    assert len(pending_keys) == len(keys) - 4

    assert main(["sweep", config, "--out", "out"]) == 0
    assert sorted(fitted_keys) == sorted(pending_keys)
    assert inodes == {key: Path("out/fits", key).stat().st_ino for key in inodes}
    parents, children = stores.list_runs(stores.build_store_uri("."), "sweep")
    assert [run.info.status for run in (*parents, *children)] == ["FINISHED"] * 4
    request.getfixturevalue("untracked")
    sweep(config, "reference")
    assert_same_results("out", "reference")


@pytest.mark.usefixtures("untracked")
def test_sigkill_while_writing_results_needs_no_refit(fitted_keys):
    config = write_config()
    assert (
        run_signalled_sweep(signal.SIGKILL, len(prepare_sweep(config).tasks) + 4).returncode
        == -signal.SIGKILL
    )
    assert not Path("out/report.html").exists()
    sweep(config, "out")
    assert fitted_keys == []
    sweep(config, "reference")
    assert_same_results("out", "reference")


@pytest.mark.usefixtures("untracked")
def test_only_corrupt_fit_is_refitted(fitted_keys):
    config = write_config()
    before = sweep(config, "out").metrics
    damaged = Path("out/fits", fitted_keys[0])
    damaged.write_bytes(damaged.read_bytes()[:-9])
    fitted_keys.clear()
    pd.testing.assert_frame_equal(sweep(config, "out").metrics, before)
    assert fitted_keys == [damaged.name]


def perturb_table(table):
    drivers, impacts = synthetic.build_tables()
    changed, column = (
        (impacts, "value") if table == "impacts" else (drivers[0], "global_temperature")
    )
    changed.loc[7, column] += 1e-6
    return {"tables": (drivers, impacts)}


@pytest.mark.parametrize(
    "change",
    [
        perturb_table("impacts"),
        perturb_table("drivers"),
        {"seed": 1},
        {"inputs": ["global_temperature"]},
        {"emulators": {"line": {"form": "ols1", "ridge": 0.1}}},
        {"emulators": {"line": {"form": "ols1", "memory": {"lags": 1}}}},
        {"variables": {"global_temperature": {"relative_to": 2001}}},
        {"targets": {"heat": {"bounds": [0, None]}}},
    ],
)
def test_changed_data_or_settings_match_no_stored_fit(change):
    before, after = (prepare_sweep(write_config(**keys)) for keys in ({}, change))
    assert not {task.key for task in before.tasks} & {task.key for task in after.tasks}
    assert before.key != after.key


def test_changed_code_matches_no_stored_fit(monkeypatch):
    before = prepare_sweep(config := write_config())
    monkeypatch.setattr(plan, "compute_code_digest", lambda: "another")
    assert not {task.key for task in before.tasks} & {
        task.key for task in prepare_sweep(config).tasks
    }


@pytest.mark.usefixtures("untracked")
def test_changed_sweep_archives_previous_results_and_reuses_fits(fitted_keys):
    sweep(write_config(), "out")
    Path("out/notes.txt").write_text("mine")
    names = json.loads(Path("out/sweep.json").read_text())["files"]
    before = {name: Path("out", name).read_bytes() for name in [*names, "sweep.json"]}
    fitted_keys.clear()

    config = write_config(emulators={"line": {"form": "ols1"}, "full": {"form": "ols2i"}})
    result = sweep(config, "out")
    assert set(fitted_keys) == {task.key for task in result.plan.tasks if task.job == "full"}
    [earlier] = Path("out/earlier").iterdir()
    assert {name: (earlier / name).read_bytes() for name in before} == before
    assert Path("out/notes.txt").read_text() == "mine"
    sweep(config, "fresh")
    assert_same_results("out", "fresh")


def test_concurrent_sweeps_use_one_directory_and_store():
    configs = [
        write_config(f"{form}.yaml", name="both", emulators={form: {}}) for form in ("ols1", "ols2")
    ]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda config: sweep(config, "out"), configs))

    emulator_names = []
    for directory in Path("out"), *Path("out/earlier").iterdir():
        [file] = directory.glob("emulators/*.emu")
        emulator_names.append(emulators.load(file).card["name"])
        for table in "metrics", "ranking", "costs", "response":
            assert set(pd.read_csv(directory / f"{table}.csv").emulator) == {file.stem}
        assert (directory / "report.html").exists()
    assert sorted(emulator_names) == ["ols1", "ols2"]
    parents, children = stores.list_runs(stores.build_store_uri("."), "both")
    assert [run.info.status for run in (*parents, *children)] == ["FINISHED"] * 4
    for run in parents:
        logged = pd.read_csv(Path("mlruns/artifacts", run.info.run_id, "artifacts/metrics.csv"))
        assert set(logged.emulator) == {run.data.tags["best_emulator"]}

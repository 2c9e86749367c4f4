"""Installation outside the checkout. It needs a package index, so only CI enables these tests."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(
    not os.environ.get("EMULITH_TEST_INSTALL"), reason="set EMULITH_TEST_INSTALL=1"
)
STEPPING_SCRIPT = """
import importlib.util, emulators
assert not any(map(importlib.util.find_spec, ["torch", "mlflow", "scipy", "sklearn"]))
assert "site-packages" in emulators.__file__
damages = emulators.load("damages-network")
economy = {"population": [1.0] * 17, "gdp": [1.0] * 17}
state = damages.start(baseline={"global_temperature": 0, **economy}, extrapolate=True)
for year in range(1990, 2101, 5):
    warming = max(0, year - 2000) / 30
    state, values = damages.step(state, {"year": year, "global_temperature": warming, **economy})
print(values[damages.targets.index(("total", "IND"))])
"""


def run_command(*command):
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_uv(*arguments):
    run_command(sys.executable, "-m", "uv", *arguments)


def install_in_new_environment(*requirements):
    run_uv("venv", "--python", sys.executable, "environment")
    run_uv("pip", "install", "--python", "environment/bin/python", *requirements)
    return Path("environment/bin")


def create_repository():
    """Return the URL of a new repository of the working tree, whose history may be shallow."""
    directory = Path("repository").resolve()
    run_command("git", "init", "--bare", directory)
    git = "git", f"--git-dir={directory}", f"--work-tree={ROOT}"
    run_command(*git, "add", "--all")
    run_command(
        *git, "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "Test"
    )
    return f"git+{directory.as_uri()}"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_uv("build", "--wheel", "--python", sys.executable, "--out-dir", directory, ROOT)
    return next(directory.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_light_install_steps_through_a_century(wheel, source):
    bin_directory = install_in_new_environment(wheel if source == "wheel" else create_repository())
    # An IAM may have modules with our packages' names.
    for name in "physics", "training":
        Path(f"{name}.py").write_text("raise ImportError")
    assert 1 < float(run_command(bin_directory / "python", "-c", STEPPING_SCRIPT)) < 50
    run_command(bin_directory / "emulith", "export", "damages-polynomial", "--out", "damages.c")
    failed_sweep = subprocess.run(
        [bin_directory / "emulith", "sweep", "main"], capture_output=True, text=True
    )
    assert ".[train]" in failed_sweep.stderr and "Traceback" not in failed_sweep.stderr


def test_the_main_job_runs_from_the_wheel(wheel):
    bin_directory = install_in_new_environment(f"{wheel}[train]")
    assert "year_only" in run_command(bin_directory / "emulith", "sweep", "main")
    ranking = pd.read_csv("runs/main/ranking.csv")
    assert len(ranking) == 6 and (ranking.score < ranking.year_only).all()
    assert Path("runs/main/report.html").is_file() and Path("mlruns/mlflow.db").is_file()

"""The Python examples of the released manual, read from git, run on the current code."""

import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from emulith.cli import main
from tests.support import grids, sweep_cases
from tests.support.manual import ROOT

RELEASE = "aff3e08"
SWEEP_PAGES = ["docs/sweeps.md", "docs/tracking.md", "docs/file-format.md", "docs/architecture.md"]
STANDALONE_PAGES = [
    "README.md",
    "docs/climate-sensitivity.md",
    "docs/energy-balance-models.md",
    "docs/fuzzy-climate-model.md",
    "docs/iam-use.md",
    "docs/nonlinear-ebms.md",
    "docs/reference-simulator.md",
    "docs/your-own-data.md",
]


def run_git(*arguments):
    return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, encoding="utf-8")


@pytest.fixture(autouse=True)
def require_release():
    if run_git("cat-file", "-e", RELEASE).returncode:
        pytest.skip(f"needs the commit {RELEASE} in the git history")


def read_examples(page, language):
    text = run_git("show", f"{RELEASE}:{page}").stdout
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def run_examples(*pages):
    code = "\n".join(example for page in pages for example in read_examples(page, "python"))
    assert code
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    assert process.returncode == 0, process.stderr


def test_every_page_with_examples_is_covered():
    matches = run_git("grep", "--files-with-matches", "```python", RELEASE, "--", "*.md").stdout
    pages = {line.removeprefix(f"{RELEASE}:") for line in matches.splitlines()}
    assert pages == {*SWEEP_PAGES, *STANDALONE_PAGES, "docs/aggregation.md", "docs/exports.md"}


def test_dotted_names_in_prose_resolve():
    pattern = r"`(emulators|physics|training)(\.\w+)+"
    matches = run_git("grep", "-ohE", pattern, RELEASE, "--", "*.md").stdout.split()
    assert "`training.workflows.init.init" in matches
    for name in matches:
        pkgutil.resolve_name(name.removeprefix("`"))


@pytest.mark.parametrize("page", STANDALONE_PAGES)
def test_standalone_page_runs(page):
    run_examples(page)


@pytest.mark.skipif(not shutil.which("ipopt"), reason="needs ipopt")
def test_exports_page_runs():
    run_examples("docs/exports.md")


def test_sweep_pages_run_on_example_configuration():
    sweep_cases.write_config()
    Path("sweep.yaml").write_text(read_examples("docs/configuration.md", "yaml")[0])
    assert main(["sweep", "sweep.yaml"]) == 0
    run_examples(*SWEEP_PAGES)
    assert "tanh" in Path("saturating.c").read_text()


def test_aggregation_page_runs():
    for rcp, years in {"historical": (2000, 2001), "rcp45": (2002, 2003)}.items():
        grids.build_climate_grid(f"{years[0]}-01-01", f"{years[1]}-12-30").to_netcdf(
            f"tas_A_{rcp}_1.nc"
        )
    Path("ssp.csv").write_text("ssp,country,year,gdp\nssp1,FRA,2010,2\nssp1,NOR,2010,1\n")
    Path("regions.csv").write_text("country,region\nFRA,West\n")
    run_examples("docs/aggregation.md")
    assert "rcp45" in Path("climate.csv").read_text()

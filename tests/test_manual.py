"""The manual's examples run unmodified. Those of exports.md are tested with the exports."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from emulith.cli import main
from tests.support import grids, sweep_cases
from tests.support.manual import PAGES, read_examples
from training.config.emulators import MemorySettings
from training.config.sweep import SweepConfig, TargetSettings, VariableSettings
from training.forms import TRAINERS

# These work on the example of configuration.md.
SWEEP_PAGES = ["sweeps.md", "tracking.md", "file-format.md", "architecture.md"]
PAGES_WITH_SETUP = [
    "tutorial.md",
    "aggregation.md",
    "analysis-tutorial.md",
    "exports.md",
    *SWEEP_PAGES,
]


def run_python(*pages):
    code = "\n".join(example for page in pages for example in read_examples(page, "python"))
    preamble = "import os, emulators.registry as r; os.environ.update(r.OFFLINE_ENVIRONMENT)\n"
    process = subprocess.run(
        [sys.executable, "-c", preamble + code], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if read_examples(page, "python") and page not in PAGES_WITH_SETUP],
)
def test_standalone_page_runs(page):
    run_python(page)


def test_sweep_pages_run_on_example_configuration():
    sweep_cases.write_config()
    Path("sweep.yaml").write_text(read_examples("configuration.md", "yaml")[0])
    assert main(["sweep", "sweep.yaml"]) == 0
    run_python(*SWEEP_PAGES)
    assert "tanh" in Path("saturating.c").read_text()


def test_tutorial_prints_the_documented_output(capsys):
    make_tables, use_emulator = read_examples("tutorial.md", "python")
    init_output, sweep_output = read_examples("tutorial.md", "console")
    namespace = {}
    exec(make_tables, namespace)
    assert main(["init", "drivers.csv", "impacts.csv"]) == 0
    assert capsys.readouterr().out == init_output.partition("\n")[2]
    Path("sweep.yaml").write_text(read_examples("tutorial.md", "yaml")[0])
    assert main(["sweep", "sweep.yaml"]) == 0
    assert sweep_output.partition("\n\n")[2] in capsys.readouterr().out
    exec(use_emulator, namespace)
    assert capsys.readouterr().out == read_examples("tutorial.md", "text")[0]


def test_aggregation_page_runs():
    for rcp, years in {"historical": (2000, 2001), "rcp45": (2002, 2003)}.items():
        grids.build_climate_grid(f"{years[0]}-01-01", f"{years[1]}-12-30").to_netcdf(
            f"tas_A_{rcp}_1.nc"
        )
    Path("ssp.csv").write_text("ssp,country,year,gdp\nssp1,FRA,2010,2\nssp1,NOR,2010,1\n")
    Path("regions.csv").write_text("country,region\nFRA,West\n")
    run_python("aggregation.md")
    assert "rcp45" in Path("climate.csv").read_text()


def test_every_key_of_a_configuration_is_described():
    page = PAGES["configuration.md"].read_text("utf-8")
    models = SweepConfig, VariableSettings, TargetSettings, MemorySettings, *TRAINERS.values()
    assert not [key for model in models for key in model.model_fields if f"{key}`" not in page]


def test_links_resolve_and_readme_lists_every_page():
    for page in PAGES.values():
        prose = re.sub("```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.is_file(), (page.name, file)
            if anchor:
                titles = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in slugs, (page.name, anchor)
    readme = PAGES["README.md"].read_text("utf-8")
    assert all(f"(docs/{name})" in readme for name in PAGES if name != "README.md")

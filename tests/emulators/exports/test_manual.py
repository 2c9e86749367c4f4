"""The examples of docs/exports.md run unmodified."""

import shlex
import subprocess
from pathlib import Path

import pytest

import emulators
from emulith.cli import main
from tests.support import manual
from tests.support.export_cases import require_program


def read_code(language):
    return "\n".join(manual.read_examples("exports.md", language))


@require_program("ipopt")
@pytest.mark.filterwarnings("error::emulators.RangeWarning")
def test_python_examples_run():
    namespace = {}
    exec(read_code("python"), namespace)
    model = namespace["model"]
    assert model.exported_damages.value["total", "USA", 2100]() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("language", "suffix", "commands"),
    [
        pytest.param(
            "c", "c", ["gcc main.c damages.c -lm", "./a.out"], marks=require_program("gcc")
        ),
        pytest.param("julia", "jl", ["julia -O0 main.jl"], marks=require_program("julia")),
    ],
)
def test_c_and_julia_examples_match_step(language, suffix, commands):
    assert main(shlex.split(read_code("sh").replace("damages.c", f"damages.{suffix}"))[1:]) == 0
    Path(f"main.{suffix}").write_text(read_code(language))
    output = [subprocess.check_output(command.split()) for command in commands][-1]

    damages = emulators.load("damages-polynomial")
    baseline = {"global_temperature": 0.7, "population": [1] * 17, "gdp": [1] * 17}
    drivers = {"global_temperature": 2, "population": [1.3] * 17, "gdp": [2] * 17}
    with pytest.warns(emulators.RangeWarning, match="population"):
        _, values = damages.step(damages.start(baseline=baseline), drivers)
    assert 100 * float(output) == pytest.approx(values[damages.targets.index(("total", "USA"))])

"""The options that all commands share."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from emulith.cli import main

AGGREGATE = ["aggregate", "countries", "people.csv", "--mapping", "map.csv", "--out", "out.csv"]


def test_version_prints_the_installed_version(capsys):
    with pytest.raises(SystemExit) as raised:
        main(["--version"])
    assert raised.value.code == 0
    assert capsys.readouterr().out == f"emulith {version('emulith')}\n"


def test_closed_standard_output_exits_without_a_message():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        command = [sys.executable, "-m", "emulith", "info"]
        process = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.parametrize("index", [0, 1, 2, len(AGGREGATE)])
def test_verbose_logs_at_any_position_and_for_one_call_only(index, capsys):
    Path("people.csv").write_text("country,year,population\nFRA,2000,1\nFRA,2001,2\n")
    Path("map.csv").write_text("country,region\nFRA,EU\n")
    assert main([*AGGREGATE[:index], "--verbose", *AGGREGATE[index:]]) == 0
    verbose_output = capsys.readouterr()
    assert "people.csv" in verbose_output.err
    assert main(AGGREGATE) == 0
    assert capsys.readouterr() == (verbose_output.out, "")

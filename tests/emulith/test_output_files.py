"""Which files the commands replace, and which they refuse to."""

import io
import os
import shutil
import sys
from pathlib import Path

import pytest
import xarray as xr

import emulators
from emulators import EmulithError
from emulators.data.atomic_write import RECORD_NAME
from emulators.tables.output_writer import OutputWriter
from emulith.cli import main

DRIVERS = "year,global_temperature\n2020,0.7\n2021,0.8\n"
PREDICT = ["predict", "degree-days", "--baseline=0"]


def write_output(path, text="result", **options):
    OutputWriter([path], **options).write_text(text, path)


@pytest.mark.parametrize("relocate", [shutil.copytree, shutil.move])
def test_output_is_replaceable_after_relocation(relocate):
    write_output("old/out.txt")
    relocate("old", "new")
    write_output("new/out.txt", "second")
    assert Path("new/out.txt").read_text() == "second"


def test_edited_or_renamed_output_needs_force():
    write_output("out.txt", "1.0")
    shutil.copy("out.txt", "backup.txt")
    Path("out.txt").write_text("2.0")
    for name in "out.txt", "backup.txt":
        with pytest.raises(EmulithError, match=f"{name}.*--force"):
            OutputWriter([name])
        write_output(name, "3.0", force=True)
        write_output(name, "4.0")
        assert Path(name).read_text() == "4.0"


def test_file_created_after_check_is_not_replaced():
    writer = OutputWriter(["out.txt"])
    Path("out.txt").write_text("user data")
    with pytest.raises(EmulithError, match="--force"):
        writer.write_text("result", "out.txt")
    assert Path("out.txt").read_text() == "user data"


def test_interrupted_write_keeps_previous_output():
    write_output("out/a.txt")
    with pytest.raises(KeyboardInterrupt), OutputWriter([]).replace_file("out/a.txt") as temporary:
        temporary.write_text("partial")
        raise KeyboardInterrupt
    assert {path.name for path in Path("out").iterdir()} == {"a.txt", RECORD_NAME}
    assert Path("out/a.txt").read_text() == "result"


@pytest.mark.parametrize("source", ["a#1.xlsx", "a#1.xlsx#Sheet", "*.xlsx", "{run}.xlsx", "link"])
def test_input_is_never_replaced(source):
    write_output("a#1.xlsx")
    os.link("a#1.xlsx", "link")
    with pytest.raises(EmulithError, match="is an input"):
        OutputWriter(["a#1.xlsx"], inputs=[None, [source]], force=True)


def test_file_behind_dataset_is_an_input():
    xr.Dataset({"global_temperature": ("year", [0.7])}, {"year": [2020]}).to_netcdf("d.nc")
    with xr.open_dataset("d.nc") as drivers, pytest.raises(EmulithError, match="is an input"):
        emulators.write_predictions("degree-days", drivers, "d.nc", baseline=0, force=True)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX links and permissions")
def test_symbolic_link_and_permissions_are_preserved():
    write_output("data/out.txt")
    Path("data/out.txt").chmod(0o600)
    Path("link.txt").symlink_to("data/out.txt")
    write_output("link.txt", "second")
    assert Path("link.txt").is_symlink() and Path("data/out.txt").read_text() == "second"
    assert Path("data/out.txt").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("path", "message"), [(".", "a directory"), ("a/b/c.csv", "is a file")])
def test_unwritable_path_is_refused(path, message):
    Path("a").touch()
    with pytest.raises(EmulithError, match=message):
        OutputWriter([path], force=True)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict degree-days missing.csv --out p.csv", "p.csv"),
        ("export damages-polynomial --out model.py", "model.py"),
        ("export damages-polynomial --out model.csv", "model.csv"),
        ("simulate impacts --climate missing.csv --out .", "drivers.nc"),
        ("fuzzy --history missing.csv --out .", "surfaces.png"),
        ("sensitivity --out .", "samples.csv"),
    ],
)
def test_command_refuses_users_file_before_any_work(command, name, capsys):
    Path(name).write_text("user data")
    assert main(command.split()) == 1
    assert f"Refusing to replace {name}" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: "user data"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict degree-days", "p.csv"),
        ("simulate impacts --climate", "drivers.nc"),
        ("fuzzy --emissions", "projections.csv"),
    ],
)
def test_force_does_not_replace_command_input(command, name, capsys):
    Path(name).write_text(DRIVERS)
    out = name if command.startswith("predict") else "."
    assert main([*command.split(), name, "--out", out, "--force"]) == 1
    assert "is an input" in capsys.readouterr().err
    assert Path(name).read_text() == DRIVERS


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".nc", ".parquet", ".xlsx"])
def test_predict_reruns_with_url_characters_in_paths(suffix):
    directory = Path("50%25 #1" if os.name == "nt" else "50%25 #1?a=b")
    directory.mkdir()
    (directory / "run#1.csv").write_text(DRIVERS)
    out = directory / f"p%41#2{suffix}"
    out.write_text("user data")
    arguments = [*PREDICT, str(directory / "run#1.csv"), "--out", str(out)]
    assert main([*arguments, "--force"]) == 0
    assert main(arguments) == 0
    assert set(emulators.tables.read_table(out)["year"]) == {2020, 2021}


def test_cp1252_console_prints_any_name(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    Path("drivers.csv").write_text(DRIVERS)
    assert main([*PREDICT, "drivers.csv", "--out", "é₂.csv"]) == 0
    assert b"\xe9\\u2082.csv" in console.buffer.getvalue()

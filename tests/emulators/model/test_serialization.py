"""The `.emu` file. The files in `stored/` represent users' files, so never regenerate them."""

import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import emulators
from emulators.data.errors import EmulithError
from emulators.forms import FORMS
from emulators.model.serialization import FORMAT_VERSION, read_archive, write_archive
from tests.support import emulator_cases as cases

STORED = Path(__file__).parents[2] / "support" / "stored"
FILES = sorted(STORED.glob("*.emu"))
FILE_BYTES = (STORED / "v1-lstm.emu").read_bytes()
SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_stored_file_reproduces_its_stored_predictions(path):
    emulator, columns = emulators.load(path), ["value", "lower", "upper"]
    table = emulator.predict(STORED / "drivers.csv")
    expected = pd.read_csv(STORED / "predictions.csv").query("file == @path.name")
    np.testing.assert_allclose(table.query("year == 2012")[columns], expected[columns], rtol=1e-8)
    assert "% of GDP" in emulators.info(emulator)


@pytest.mark.parametrize("case", cases.SHAPE_CASES)
def test_stored_file_of_each_shape_matches_closed_form(case):
    emulator = emulators.load(STORED / "shapes" / f"v2-{case}.emu")
    reference, tables, expected = cases.build_shape_case(case)
    table = emulator.predict(tables)
    pd.testing.assert_frame_equal(table, reference.predict(tables))
    values = table.value.to_numpy().reshape(2, len(emulator.targets), -1)
    np.testing.assert_allclose(values[:, 0].ravel(), expected)
    assert [row["rsr"] for row in emulator.card["scores"]] == [0.25] * len(emulator.targets)


def test_every_format_version_has_a_stored_file():
    versions = {path.name: read_archive(path)[0]["format_version"] for path in FILES}
    assert set(versions.values()) == set(range(1, FORMAT_VERSION + 1))
    assert all(name.startswith(f"v{version}-") for name, version in versions.items())


def test_every_form_has_a_stored_file():
    forms = {type(stack.form) for path in FILES for stack in emulators.load(path).stacks}
    assert forms == set(FORMS.values())


@SEEDED
@given(st.integers(0, len(FILE_BYTES) - 1))
def test_truncated_file_raises_with_its_name(length):
    Path("cut.emu").write_bytes(FILE_BYTES[:length])
    with pytest.raises(EmulithError, match=r"cut\.emu is truncated"):
        emulators.load("cut.emu")


@settings(SEEDED, max_examples=500)
@given(st.integers(0, len(FILE_BYTES) - 1), st.integers(0, 7))
def test_flipped_bit_raises_with_the_file_name(index, bit):
    altered = bytearray(FILE_BYTES)
    altered[index] ^= 1 << bit
    Path("altered.emu").write_bytes(altered)
    with pytest.raises(EmulithError, match=r"altered\.emu"):
        emulators.load("altered.emu")


def test_newer_format_version_raises():
    manifest, tensors = read_archive(FILES[0])
    write_archive("next.emu", manifest | {"format_version": FORMAT_VERSION + 1}, tensors)
    with pytest.raises(EmulithError, match=r"next\.emu has the newer format version .* Upgrade"):
        emulators.load("next.emu")


def test_unknown_form_and_foreign_safetensors_raise():
    manifest, tensors = read_archive(FILES[0])
    manifest["members"][0]["form"] = "transformer"
    write_archive("other.emu", manifest, tensors)
    with pytest.raises(EmulithError, match=r"other\.emu .*transformer"):
        emulators.load("other.emu")
    safetensors.numpy.save_file({"weights": np.ones(3)}, "other.emu")
    with pytest.raises(EmulithError, match=r"other\.emu .* no emulator file"):
        emulators.load("other.emu")


@pytest.mark.parametrize("dtype", ["BF16", "F8_E4M3"])
def test_unsupported_dtype_raises_with_the_file_name(dtype):
    entry = {"dtype": dtype, "shape": [4 if dtype == "BF16" else 8], "data_offsets": [0, 8]}
    header = json.dumps({"weights": entry}).encode()
    Path("other.emu").write_bytes(struct.pack("<Q", len(header)) + header + bytes(8))
    with pytest.raises(EmulithError, match=r"other\.emu .* no emulator file"):
        emulators.load("other.emu")


@SEEDED
@given(st.text(), arrays(st.sampled_from([np.float64, np.int64]), array_shapes(min_side=0)))
def test_archive_round_trips_text_and_arrays(text, array):
    write_archive("any.emu", {"name": text}, {"array": array.T})
    manifest, tensors = read_archive("any.emu")
    assert manifest["name"] == text
    np.testing.assert_array_equal(tensors["array"], array.T, strict=True)

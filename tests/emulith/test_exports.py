"""The lazily imported names of the packages."""

import subprocess
import sys
from importlib.metadata import version

import pytest

import emulators
import emulith
import training


@pytest.mark.parametrize("package", [emulators, emulith, training])
def test_each_export_resolves(package):
    assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__
    assert not hasattr(package, "unknown_name")


def test_version_is_the_distribution_version():
    assert emulith.__version__ == version("emulith")


def test_writing_netcdf_does_not_import_dask():
    program = (
        "import sys, xarray; from emulators.tables import write_table; "
        "write_table(xarray.Dataset({'value': ('year', [1.0])}), 'table.nc'); "
        "assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

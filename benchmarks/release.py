"""The source of the previous release, as a baseline to time in the same run."""

import compileall
import io
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import ROOT

RELEASE_COMMIT = "aff3e08"
PACKAGES = "emulators", "emulith", "physics", "training"


@contextmanager
def extract_release() -> Iterator[Path]:
    """Yield a temporary directory with the packages of `RELEASE_COMMIT`, for `PYTHONPATH`.

    Both that source and the current one are compiled to bytecode, as an installation would be.
    """
    archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT, *PACKAGES], cwd=ROOT)
    with TemporaryDirectory() as directory, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(directory)
        for package in PACKAGES:
            compileall.compile_dir(Path(directory, package), quiet=1)
            compileall.compile_dir(ROOT / package, quiet=1)
        yield Path(directory)

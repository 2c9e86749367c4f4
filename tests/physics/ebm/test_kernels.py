import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from physics.ebm import kernels

KERNELS_PATH = Path(kernels.__file__)


def test_kernels_inline_nothing_from_other_files():
    """Numba's cache is keyed on the kernel's own file, so it would miss a change elsewhere."""
    nodes = list(ast.walk(ast.parse(KERNELS_PATH.read_text(encoding="utf-8"))))
    modules = [node.module or "." for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [x.name for node in nodes if isinstance(node, ast.Import) for x in node.names]
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names == {"numba", "numpy"}
    sources = KERNELS_PATH.parent.glob("*.py")
    assert [x for x in sources if "njit" in x.read_text(encoding="utf-8")] == [KERNELS_PATH]


def test_models_run_without_a_writable_cache_directory():
    Path("file").touch()
    environment = os.environ | {
        "PYTHONPATH": str(KERNELS_PATH.parents[2]),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(Path("file", "cache").resolve()),
    }
    program = "from physics.ebm.one_layer import OneLayer; print(OneLayer(8, 2).run([4] * 99)[-1])"
    output = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert float(output) == pytest.approx(2)

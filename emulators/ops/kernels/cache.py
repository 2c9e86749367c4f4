"""Compilation with Numba, cached on disk under a hash of all the source that the code depends on.

Numba's own cache checks only the file that defines a function. So each function is attributed to
a file in the cache directory that is named by that hash, and Numba caches beside that file. The
file is never executed. Without a writable cache directory, each process compiles.
"""

import hashlib
import inspect
import logging
import os
import pickle
import threading
import types
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
import platformdirs
from llvmlite.binding import get_host_cpu_name

from emulators.ops.kernels import simd

logger = logging.getLogger(__name__)

CACHE_DIRECTORY_VARIABLE = "EMULITH_CACHE_DIR"
SEGMENT_BYTES = 32


def _call_once[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Memoise `function`. Concurrent callers wait for one result, which is never released."""
    memoized: Callable[..., Result] = cache(function)
    lock = threading.Lock()

    @wraps(function)
    def call_with_lock(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with lock:
            return memoized(*args, **kwargs)

    return call_with_lock


def get_cache_directory() -> Path:
    """Return the directory of compiled kernels. `EMULITH_CACHE_DIR` overrides its parent."""
    parent = os.environ.get(CACHE_DIRECTORY_VARIABLE) or platformdirs.user_cache_dir("emulith")
    return Path(parent, "kernels")


@_call_once
def compile_function(function: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    """Compile a function that calls `runtime`'s. It releases the GIL.

    Args:
        function: A plain Python function. The `numba.njit` functions that it calls must be defined
            in its own module or in this package, since the hash covers no other files.
        signature: Its Numba signature, or the tuple of its argument types.

    Returns:
        The compiled function, which accepts only that signature.
    """
    source = Path(inspect.getfile(function)).read_text("utf-8")
    return _compile_cached(function, source, numba.njit, signature, nogil=True)


@_call_once
def compile_instruction(source: str, number_bytes: int, lane_count: int) -> Any:
    """Compile the generated function `source` for one type of vector, as a C function."""
    namespace: dict[str, Any] = vars(simd) | {
        "VECTOR": simd.Vector(8 * number_bytes, lane_count),
        "VECTOR_BYTES": number_bytes * lane_count,
        "SEGMENT": simd.Vector(8 * number_bytes, SEGMENT_BYTES // number_bytes),
        "SEGMENT_BYTES": SEGMENT_BYTES,
    }
    exec(source, namespace)
    source += f"# {namespace['VECTOR']}\n"
    signature = numba.void(numba.int64, numba.int64)
    return _compile_cached(namespace["run_instruction"], source, numba.cfunc, signature)


@cache
def _hash_environment() -> str:
    """Hash this package and the processor: machines may share a home directory."""
    digest = hashlib.sha256(get_host_cpu_name().encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _compile_cached(
    function: Callable[..., Any],
    source: str,
    compile_with: Callable[..., Any],
    signature: Any,
    **options: bool,
) -> Any:
    key = repr((_hash_environment(), source, function.__name__, str(signature)))
    name = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:24]}"
    path = get_cache_directory() / f"{name}.py"
    code = function.__code__.replace(co_filename=str(path), co_name=name, co_qualname=name)
    renamed = types.FunctionType(code, function.__globals__, name, function.__defaults__)
    try:
        if not path.exists():
            logger.info("Compiling the kernel %s", path)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(source, "utf-8")
        return compile_with(signature, cache=True, error_model="numpy", **options)(renamed)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        # Numba raises RuntimeError if no directory is writable, and the last two for a short file.
        logger.info("Compiling %s without a cache: %s", name, error)
        return compile_with(signature, error_model="numpy", **options)(renamed)

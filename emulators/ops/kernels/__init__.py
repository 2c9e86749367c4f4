"""The Numba back end: machine code generated from the trace of one time step and its adjoints.

`lowering` turns a trace into instructions, each a call of a small function whose source `source`
generates. Consecutive elementwise operations are fused into one function. Sizes, offsets and fitted
numbers are arguments of these functions and never part of their source, so all models with the
same operations share the machine code that `cache` stores. `runtime` runs the instructions over
time steps and models, and `kernel` is the interface.

Each feature is one SIMD vector of rows, its lanes. Importing this package does not import Numba.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from emulators.data.errors import EmulithError, import_optional

MODE_VARIABLE = "EMULITH_KERNELS"
# NumPy takes about 0.5 s for this much work, as does importing Numba and loading cached kernels.
MIN_KERNEL_WORK = 2**27
# The same for the time to trace a step and to look up its instructions.
MIN_PREFERRED_KERNEL_WORK = 2**19

_min_work = ContextVar("min_work", default=MIN_KERNEL_WORK)


@contextmanager
def prefer_kernels() -> Iterator[None]:
    """Use kernels for smaller jobs too in this thread, because the caller has loaded Numba."""
    token = _min_work.set(MIN_PREFERRED_KERNEL_WORK)
    try:
        yield
    finally:
        _min_work.reset(token)


def should_use_kernels(work: int) -> bool:
    """Return whether a job runs on kernels instead of NumPy.

    The choice depends on neither the cache nor earlier calls, so results are reproducible.
    The environment variable `EMULITH_KERNELS` overrides it with `always` or `never`.

    Args:
        work: The job's models, times its rows, times the rows and columns of all parameters.

    Raises:
        EmulithError: If the variable has another value, or is `always` without Numba.
    """
    match os.environ.get(MODE_VARIABLE) or "auto":
        case "auto":
            return work >= _min_work.get() and _is_numba_usable()
        case "always":
            import_optional("numba", "fast")
            return True
        case "never":
            return False
        case mode:
            raise EmulithError(f"{MODE_VARIABLE} is {mode!r}; expected auto, always or never.")


@cache
def _is_numba_usable() -> bool:
    try:
        import numba
    except ImportError:  # The light install
        return False
    return not numba.config.DISABLE_JIT  # type: ignore[attr-defined]

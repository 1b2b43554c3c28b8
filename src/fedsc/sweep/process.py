"""Short-lived processes, of which a run starts thousands."""

import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn


def run_and_exit(main: Callable[[], int]) -> NoReturn:
    """Collecting garbage during imports and tearing modules down cost a third of a small job."""
    gc.set_threshold(200_000)
    # Before NumPy loads. Threads are spent on blocks of work, never within BLAS.
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    code = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)

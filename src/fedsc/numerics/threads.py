"""Parallelism that leaves results unchanged: fixed blocks of work, one BLAS thread in each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the limit reaches it too)
from threadpoolctl import threadpool_limits

from fedsc.numerics.points import Array

Result = TypeVar("Result")

_workers = ContextVar("workers", default=1)


@contextmanager
def use_threads(count: int) -> Iterator[None]:
    """Within the block, `map_blocks` uses `count` threads and BLAS uses one."""
    token = _workers.set(count)
    try:
        with threadpool_limits(limits=1):
            yield
    finally:
        _workers.reset(token)


def map_blocks(function: Callable[[Array], Result], items: Array, size: int) -> list[Result]:
    """`function` on each run of `size` items, in order."""
    blocks = [items[start : start + size] for start in range(0, len(items), size)]
    if _workers.get() == 1 or len(blocks) < 2:
        return [function(block) for block in blocks]
    pool = ThreadPoolExecutor(_workers.get())
    try:
        return list(pool.map(function, blocks))
    finally:
        pool.shutdown(cancel_futures=True)

"""Each point's largest correlations, by blocked products that never form all pairs."""

import numpy as np
from scipy import sparse

from fedsc.numerics.jit import kernel
from fedsc.numerics.points import Array, Points, dense
from fedsc.numerics.threads import map_blocks

_TILE = 2048  # candidates scored at once; a block of queries times a tile stays in cache
QUERY_BLOCK = 512


def strongest(
    queries: Array, candidates: Points, count: int, skip: Array, positive: bool = False
) -> tuple[Array, Array]:
    """For each query, the `count` candidates of largest |inner product|, strongest first.

    `queries` is dense (Q, n) and `candidates` is float32 (N, n). `skip[q]` is a candidate that
    query q must not pick, or -1. With `positive`, products count with their sign. Returns the
    candidates' rows and the strengths, both (Q, count); `count` must not exceed what is on offer.
    """
    queries = np.ascontiguousarray(queries, dtype=np.float32)
    skip = np.ascontiguousarray(skip, dtype=np.int64)
    rows = np.zeros((len(queries), count), np.int64)
    strengths = np.full((len(queries), count), -1e30, np.float32)
    for start in range(0, candidates.shape[0], _TILE):
        tile = candidates[start : start + _TILE]
        # BLAS on a densified tile beats a sparse product down to a few percent of non-zeros.
        if sparse.issparse(tile) and tile.nnz > 0.03 * tile.shape[0] * tile.shape[1]:
            tile = tile.toarray()
        products = np.ascontiguousarray(queries @ tile.T)
        _keep_strongest(products, start, skip, positive, rows, strengths)
    order = np.argsort(-strengths, axis=1, kind="stable")
    return np.take_along_axis(rows, order, 1), np.take_along_axis(strengths, order, 1)


def nearest_neighbours(points: Points, count: int, positive: bool = False) -> tuple[Array, Array]:
    """For each of two or more unit-length points, its `count` others of largest |cosine|."""
    single = points.astype(np.float32, copy=False)
    count = min(count, points.shape[0] - 1)
    found = map_blocks(
        lambda block: strongest(dense(single[block]), single, count, block, positive),
        np.arange(points.shape[0]),
        QUERY_BLOCK,
    )
    return np.vstack([rows for rows, _ in found]), np.vstack([values for _, values in found])


@kernel
def _keep_strongest(
    products: Array, offset: int, skip: Array, positive: bool, rows: Array, heaps: Array
) -> None:
    """Merge a tile of products into each query's min-heap."""
    flip = np.float32(1.0 if positive else -1.0)
    width = products.shape[1]
    for query in range(len(products)):
        heap, heap_rows = heaps[query], rows[query]
        for start in range(0, width, 64):
            chunk = products[query, start : start + 64]
            # Most chunks hold nothing new, and this test vectorises.
            weakest, hits = heap[0], False
            for j in range(len(chunk)):
                hits |= (chunk[j] > weakest) | (flip * chunk[j] > weakest)
            if not hits:
                continue
            for j in range(len(chunk)):
                strength = max(chunk[j], flip * chunk[j])
                if strength > heap[0] and offset + start + j != skip[query]:
                    _replace_weakest(heap, heap_rows, strength, offset + start + j)


@kernel
def _replace_weakest(heap: Array, rows: Array, strength: float, row: int) -> None:
    parent, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= strength:
            break
        heap[parent], rows[parent] = heap[child], rows[child]
        parent, child = child, 2 * child + 1
    heap[parent], rows[parent] = strength, row

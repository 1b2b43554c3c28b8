"""Affinity graphs: symmetric, non-negative CSR matrices with no diagonal."""

import math

import numpy as np
from scipy import sparse

from fedsc.errors import warn_count
from fedsc.numerics.jit import kernel
from fedsc.numerics.lasso import Solver, count_unexpressed, self_expression
from fedsc.numerics.neighbours import nearest_neighbours
from fedsc.numerics.points import Array, Graph, Points


def ssc_graph(
    points: Points, gamma: float, solver: Solver = "homotopy", gram: Array | None = None
) -> Graph:
    """Sparse subspace clustering's graph. An infinite `gamma` selects the exact form."""
    coefficients = self_expression(points, gamma, solver=solver, gram=gram)
    if math.isinf(gamma):
        warn_count(
            count_unexpressed(points, coefficients),
            "point(s) lie outside the span of the others, where the exact form has no solution, "
            "and were fitted by least squares; the lasso form suits noisy data",
        )
    return coefficient_graph(coefficients)


def tsc_graph(points: Points, neighbours: int) -> Graph:
    """Thresholding's graph: each point's largest |cosines|, weighted exp(−2·angle)."""
    size = points.shape[0]
    if size < 2:
        return sparse.csr_array((size, size))
    columns, cosines = nearest_neighbours(points, neighbours)
    weights = np.exp(-2 * np.arccos(np.minimum(cosines, 1), dtype=np.float64))
    starts = np.arange(size + 1) * columns.shape[1]
    directed = sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(size, size))
    return coefficient_graph(directed, normalize=False)


def coefficient_graph(coefficients: sparse.csr_array, normalize: bool = True) -> Graph:
    """|C| + |C|ᵀ, with each row of C first scaled to unit length if `normalize`."""
    parts = _symmetrize(*csr_parts(coefficients), normalize)
    return sparse.csr_array(parts, shape=coefficients.shape)


def csr_parts(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    """Values, columns and row starts, in the types that kernels are compiled for."""
    return (
        np.ascontiguousarray(matrix.data, np.float64),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(matrix.indptr, np.int32),
    )


def edge_list(graph: Graph) -> tuple[Array, Array, Array]:
    """Rows, columns and weights of all stored entries."""
    return np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr)), graph.indices, graph.data


def graph_arrays(graph: Graph) -> dict[str, Array]:
    """Each edge once, as the arrays `edges` (E, 2) and `weights` (E,) that states hold."""
    rows, columns, weights = edge_list(graph)
    upper = np.flatnonzero(rows < columns)
    edges = np.empty((len(upper), 2), np.int32)
    edges[:, 0], edges[:, 1] = rows[upper], columns[upper]
    return {"edges": edges, "weights": weights[upper].astype(np.float32)}


def graph_from_arrays(edges: Array, weights: Array, size: int) -> Graph:
    upper = sparse.csr_array((weights.astype(np.float64), edges.T), shape=(size, size))
    return coefficient_graph(upper, normalize=False)


@kernel
def _symmetrize(
    values: Array, columns: Array, starts: Array, normalize: bool
) -> tuple[Array, Array, Array]:
    # SciPy's abs, transpose and sum cost as much in call overhead as a device's lassos.
    size = len(starts) - 1
    ends = np.zeros(size + 1, np.int64)
    for row in range(size):
        ends[row + 1] += starts[row + 1] - starts[row]
    for column in columns:
        ends[column + 1] += 1
    for row in range(size):
        ends[row + 1] += ends[row]
    weights = np.empty(2 * len(values))
    others = np.empty(2 * len(values), np.int32)
    for row in range(size):
        square = 1e-300
        for k in range(starts[row], starts[row + 1]):
            square += values[k] ** 2
        scale = 1 / np.sqrt(square) if normalize else 1.0
        for k in range(starts[row], starts[row + 1]):
            for here, there in ((row, np.int64(columns[k])), (np.int64(columns[k]), row)):
                weights[ends[here]], others[ends[here]] = abs(values[k]) * scale, there
                ends[here] += 1

    # Add up the entries that two points gave each other, and leave out zeros.
    merged_starts = np.zeros(size + 1, np.int32)
    position = np.full(size, -1, np.int64)
    filled = 0
    for row in range(size):
        for k in range(ends[row - 1] if row else 0, ends[row]):
            if position[others[k]] >= merged_starts[row]:
                weights[position[others[k]]] += weights[k]
            elif weights[k] > 0:
                position[others[k]] = filled
                weights[filled], others[filled] = weights[k], others[k]
                filled += 1
        merged_starts[row + 1] = filled
    return weights[:filled], others[:filled], merged_starts

"""Sparse self-expression: every point as a combination of the others."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from fedsc.errors import warn_count
from fedsc.numerics import homotopy, spams_solver
from fedsc.numerics.neighbours import QUERY_BLOCK, strongest
from fedsc.numerics.points import Array, Points, dense, gram_matrix
from fedsc.numerics.threads import map_blocks

Solver: TypeAlias = Literal["homotopy", "spams"]
_Solve: TypeAlias = Callable[[Array, Array, float], tuple[Array, Array, Array, int]]

GRAM_LIMIT = 3000  # most points for which the whole Gram matrix is formed (72 MB)
_NEW_PER_ROUND = 48  # candidates added to a working set
_MOST_ROUNDS = 200
_SLACK = 1e-5  # relative violation of optimality that float32 products cannot tell from none
_EXACT_SHARE = 1e-8  # working sets need a residual to rank candidates by, so λ stays above 0


def self_expression(
    points: Points,
    gamma: float = 50.0,
    *,
    l1_ratio: float = 1.0,
    positive: bool = False,
    solver: Solver = "homotopy",
    gram: Array | None = None,
) -> sparse.csr_array:
    """Row i minimises ½‖x_i − Xᵀc‖² + λ_i‖c‖₁ + ½ρ_i‖c‖² with c_i = 0.

    λ_i is x_i's largest correlation with another point, over `gamma`, and ρ_i = λ_i(1 − τ)/τ for
    τ = `l1_ratio`. An infinite `gamma` gives the exact form, min ‖c‖₁ subject to x_i = Xᵀc.
    `positive` keeps c ≥ 0. `points` are (N, n) and of unit length; `gram` is their Gram matrix if
    the caller has it, and then `points` is not read. Returns (N, N).
    """
    size = points.shape[0] if gram is None else len(gram)
    if size < 2:
        return sparse.csr_array((size, size))
    solve_lassos = (spams_solver if solver == "spams" else homotopy).solve_lassos

    def solve(gram: Array, targets: Array, share: float) -> tuple[Array, Array, Array, int]:
        return solve_lassos(gram, targets, share, 1 / l1_ratio - 1, positive)

    if gram is None and size > GRAM_LIMIT:
        single = points.astype(np.float32, copy=False)
        share = max(1 / gamma, _EXACT_SHARE)
        solve_block = partial(_solve_on_working_sets, points, single, solve, share, positive)
        parts = map_blocks(solve_block, np.arange(size), QUERY_BLOCK)
    else:
        whole = gram_matrix(points) if gram is None else gram
        block_size = size if solver == "spams" else QUERY_BLOCK
        parts = map_blocks(lambda rows: solve(whole, rows, 1 / gamma), np.arange(size), block_size)
    warn_count(sum(part[3] for part in parts), "lasso(s) stopped short of the optimum")
    blocks = [sparse.csr_array(part[:3], shape=(len(part[2]) - 1, size)) for part in parts]
    return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")


def count_unexpressed(points: Points, coefficients: sparse.csr_array) -> int:
    """How many points the coefficients fail to reproduce: the exact form has no solution there."""

    def count(rows: Array) -> int:
        residuals = dense(points[rows] - coefficients[rows] @ points)
        return int(np.count_nonzero(np.linalg.norm(residuals, axis=1) > 1e-3))

    return sum(map_blocks(count, np.arange(points.shape[0]), QUERY_BLOCK))


def _solve_on_working_sets(
    points: Points, single: Points, solve: _Solve, share: float, positive: bool, targets: Array
) -> tuple[Array, Array, Array, int]:
    """Solve each target on a few candidates, check all points for violators, add them, repeat."""
    first = np.zeros(1, np.int64)
    supports = [np.empty(0, np.int64)] * len(targets)
    values = [np.empty(0)] * len(targets)
    tried = list(supports)
    nearest = np.zeros(len(targets), np.int64)
    duals = dense(points[targets]).astype(np.float64)  # residual / λ: optimal if no product is > 1
    open_rows = np.arange(len(targets))
    for round_number in range(_MOST_ROUNDS):
        widest = max(len(supports[row]) for row in open_rows)
        count = min(widest + _NEW_PER_ROUND, single.shape[0] - 1)
        found, strengths = strongest(duals[open_rows], single, count, targets[open_rows], positive)
        if round_number == 0:
            nearest = found[:, 0]
        bound = 1 + _SLACK if round_number else 0
        unsolved = []
        for row, candidates, strength in zip(open_rows, found, strengths, strict=True):
            if set(candidates[strength > bound].tolist()).issubset(tried[row].tolist()):
                continue
            # The nearest point always stays in, since it sets λ.
            fresh = candidates[: len(supports[row]) + _NEW_PER_ROUND]
            tried[row] = np.unique(np.concatenate((supports[row], fresh, nearest[row : row + 1])))
            members = np.concatenate((targets[row : row + 1], tried[row]))
            rows = dense(points[members]).astype(np.float64, copy=False)
            gram = rows @ rows.T
            values[row], columns, _, _ = solve(gram, first, share)
            supports[row] = members[columns]
            if len(columns):
                largest = (gram[0, 1:] if positive else np.abs(gram[0, 1:])).max()
                duals[row] = (rows[0] - values[row] @ rows[columns]) / (share * largest)
                unsolved.append(row)
        open_rows = np.array(unsolved, np.int64)
        if not unsolved:
            break
    kept = [np.abs(row) > 100 * _EXACT_SHARE for row in values]
    return (
        np.concatenate([row[keep] for row, keep in zip(values, kept, strict=True)]),
        np.concatenate([row[keep] for row, keep in zip(supports, kept, strict=True)], dtype="i4"),
        np.cumsum([0, *(np.count_nonzero(keep) for keep in kept)], dtype=np.int32),
        len(open_rows),
    )

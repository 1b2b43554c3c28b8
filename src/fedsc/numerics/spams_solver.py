"""The same lassos as `homotopy`, by one call to SPAMS (GPL-3.0, so imported only when chosen)."""

from types import ModuleType

import numpy as np
from scipy.linalg import lapack

from fedsc.errors import InputError
from fedsc.numerics.points import Array

# SPAMS cannot follow a path to λ = 0, so the exact form stops here.
_LEAST_SHARE = 1e-6


def require_spams() -> ModuleType:
    try:
        import spams
    except ImportError:
        raise InputError(
            "solver 'spams' needs the package spams-bin (GPL-3.0): install it with "
            "`pip install spams-bin`, or use the solver 'homotopy'"
        ) from None
    return spams


def solve_lassos(
    gram: Array, targets: Array, share: float, ridge_ratio: float, positive: bool
) -> tuple[Array, Array, Array, int]:
    """See `homotopy.solve_lassos`."""
    if ridge_ratio:
        raise ValueError("one SPAMS call cannot give each point its own ridge")
    own = (np.arange(len(targets)), targets)
    correlations = gram[targets] if positive else np.abs(gram[targets])
    correlations[own] = 0
    penalties = max(share, _LEAST_SHARE) * np.maximum(correlations.max(axis=1), 1e-6)
    weights = np.repeat(penalties[:, None], len(gram), axis=1)
    weights[own] = 1e6  # keeps a point from explaining itself

    # Any F with FᵀF = G poses the same problems, in as few dimensions as G has rank.
    triangle, pivots, rank, _ = lapack.dpstrf(gram)
    factor = np.asfortranarray(np.triu(triangle[:rank])[:, np.argsort(pivots)])
    solution = require_spams().lassoWeighted(
        np.asfortranarray(factor[:, targets]),
        factor,
        weights.T,
        lambda1=1.0,
        mode=2,
        pos=positive,
        numThreads=1,
    )
    if share < _LEAST_SHARE:
        solution.data[np.abs(solution.data) < 10 * _LEAST_SHARE] = 0
    solution.eliminate_zeros()
    return solution.data, solution.indices.astype(np.int32), solution.indptr.astype(np.int32), 0

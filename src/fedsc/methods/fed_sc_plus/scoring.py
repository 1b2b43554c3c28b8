"""Records against the clusters, wherever they are: at a device, at the server, at a new site.

A scorer is a few named arrays. Replies and the model hold one.

cofactors, centre, factors  (features,)  to the study's common scale; signals have none
shift       (features,)           the device's own, on that scale, under batch correction
axes        (features, axes)      that all devices share; signals have none
shares      (clusters,)           of the study's records
and one of
prototypes, offsets               a linear score for each cluster
prototypes, owners                an orthonormal basis of each cluster, and each axis's cluster
curvatures, slopes, constants     a mixture's log-likelihoods, on the axes
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedsc.errors import InputError
from fedsc.methods.fed_sc_plus.columns import logged
from fedsc.methods.fed_sc_plus.kinds import KINDS, Recipe
from fedsc.methods.fed_sc_plus.uploads import first_rows
from fedsc.numerics.points import Array, Points, dense, unit_rows
from fedsc.numerics.standardising import Standardised, reciprocal
from fedsc.numerics.whitening import RowCentred

Arrays = Mapping[str, Array]


def recipe_of(state: Arrays) -> Recipe:
    return list(KINDS.values())[state["kind"][0] if "kind" in state else 0]


@dataclass(frozen=True)
class Scaled:
    """Records on the study's scale, less a shift. A gap is 0."""

    rows: Standardised | RowCentred
    seen: Array  # 1 where there is a value; one row if there are no gaps
    shift: Array | None = None

    @classmethod
    def of(cls, points: Points, state: Arrays, scorer: Arrays) -> Self:
        """`state` has the kind, and whether the study is private."""
        recipe, seen = recipe_of(state), np.ones((1, points.shape[1]), np.float32)
        width = len(scorer["centre"]) if "centre" in scorer else scorer["prototypes"].shape[1]
        if points.shape[1] != width:
            raise InputError(
                f"the points have {points.shape[1]} features, but the round had {width}; "
                "give the same features"
            )
        if recipe.subspaces:
            unit = unit_rows(points, np.float32)
            rows = RowCentred.of(unit) if "offsets" in scorer else Standardised(unit, 0 * seen[0])
            return cls(rows, seen, scorer.get("shift"))
        records = recipe.normalised(points)
        if not recipe.columns and state["private"][0]:  # as they went into the means
            records = unit_rows(records)
        if "centre" not in scorer:  # replies before format 3 score the records as they are
            return cls(Standardised(records.astype(np.float64), np.zeros(width)), seen)
        if recipe.columns:
            records = logged(dense(records), scorer["cofactors"])
            seen = (~gaps).astype(np.float32) if (gaps := np.isnan(records)).any() else seen
        rows = Standardised.of(records, scorer["centre"], reciprocal(scorer["factors"]))
        return cls(rows, seen, scorer.get("shift"))

    def less(self, shift: Array) -> Self:
        return replace(self, shift=shift)

    def times(self, matrix: Array) -> Array:
        products = self.rows.times(matrix)
        return products if self.shift is None else products - (self.seen * self.shift) @ matrix


def cluster_scores(records: Scaled, scorer: Arrays) -> Array:
    """(records, clusters): log-likelihoods, up to a constant for each record."""
    if "slopes" in scorer:
        places = records.times(scorer["axes"]).astype(np.float64)
        seen = records.seen @ scorer["axes"] ** 2
        scores = places**2 @ scorer["curvatures"].T + places @ scorer["slopes"].T
        return scores + seen @ scorer["constants"].T
    if "offsets" in scorer:
        return (records.times(scorer["prototypes"].T) + scorer["offsets"]).astype(np.float64)
    # Only the ratio of two residuals matters, so the noise level need not be known.
    return -4 * np.log(np.maximum(1 - explained(records, scorer), 1e-4)).astype(np.float64)


def explained(records: Scaled, bases: Arrays) -> Array:
    """(records, clusters): the squared length that lies in each cluster's subspace."""
    squares = records.times(bases["prototypes"].T) ** 2
    return np.add.reduceat(squares, first_rows(bases["owners"]), axis=1)


def coordinates(records: Scaled, scorer: Arrays) -> Array:
    """On the shared axes or, for signals, which have none, by their scores."""
    if "axes" in scorer:
        return records.times(scorer["axes"]).astype(np.float32)
    scores = cluster_scores(records, scorer)
    return (scores - scores.mean(axis=1, keepdims=True)).astype(np.float32)

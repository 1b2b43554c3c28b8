"""On the device: how its records are compared with each other, and what is said of a piece."""

import math
from functools import partial

import numpy as np

from fedsc.methods.fed_sc_plus.kinds import Kind, feature_scales, normalised
from fedsc.methods.fed_sc_plus.uploads import MOST_AXES, POINTS_PER_VECTOR
from fedsc.numerics.diffusion import members
from fedsc.numerics.echo import echo
from fedsc.numerics.graphs import coefficient_graph, neighbour_graph
from fedsc.numerics.lasso import self_expression
from fedsc.numerics.neighbours import nearest_neighbours
from fedsc.numerics.points import (
    Array,
    Directions,
    Graph,
    Points,
    dense,
    distinct_directions,
    unit_rows,
)
from fedsc.numerics.standardising import Standardised, distinct_rows, lifted, moments, reciprocal
from fedsc.numerics.subspaces import principal_axes
from fedsc.numerics.whitening import Levelled, leading_coordinates, root_coordinates

GAMMA = 3.0  # so that a point is explained by a few close ones, and its noise by none
NEIGHBOURS = 10
_L1_RATIO = 0.3
_NARROW = 256  # up to this many features, double precision costs next to nothing
_AXES = {"counts": 15, "table": 30, "embedding": 30}
_PROBED_POINTS = 64
_TESTED_POINTS = 500


def distinct_records(points: Points, kind: Kind) -> Directions:
    """Each record once, normalised. A rescaled signal, or cell, is a copy."""
    if kind == "signal":
        return distinct_directions(points, np.float32)
    if kind != "counts":
        return distinct_rows(points)
    records = normalised(points, kind)
    return distinct_directions(records, np.float32).of(records)


class SignalView:
    """Records in one unit. A class is a cone or a subspace, so a record is a sum of others."""

    def __init__(self, unit: Points) -> None:
        self.unit = unit.astype(np.float64) if unit.shape[1] <= _NARROW else unit
        self.levelled = Levelled.of(self.unit)
        self.coordinates = root_coordinates(self.levelled)

    def graph(self) -> Graph:
        """The elastic net's. Unscaled coefficients leave an outlier only weakly tied."""
        coefficients = self_expression(self.coordinates, GAMMA, l1_ratio=_L1_RATIO, positive=True)
        return coefficient_graph(coefficients, normalize=False)

    def describe(self, pieces: Array, sizes: Array) -> dict[str, Array]:
        if self._is_two_sided():
            return self._axes(pieces, sizes) | {"two_sided": np.ones(1)}
        return _means(self.levelled.combined(_averaging(pieces)))

    def _is_two_sided(self) -> bool:
        """Whether the points may fill subspaces, once the direction that they share is set aside.

        In a subspace, the point at the smallest angle to a line is as often opposite as alongside.
        """
        unit = self.unit
        rows = np.arange(0, unit.shape[0], math.ceil(unit.shape[0] / _PROBED_POINTS))
        shared = unit @ unit_rows(np.asarray(unit.mean(axis=0))[None], unit.dtype)[0]
        cosines = unit @ dense(unit[rows]).T - np.outer(shared, shared[rows])
        cosines /= np.sqrt(np.maximum(1 - shared**2, 1e-6))[:, None]
        cosines[rows, np.arange(len(rows))] = 0
        return bool(np.mean(-cosines.min(axis=0) > 0.95 * cosines.max(axis=0)) > 0.25)

    def _axes(self, pieces: Array, sizes: Array) -> dict[str, Array]:
        """Each piece's principal axes, as long as the points' root mean square along them."""
        blocks = []
        for piece, size in enumerate(sizes):
            own = self.unit[pieces == piece]
            values, axes = principal_axes(own, min(size // POINTS_PER_VECTOR, MOST_AXES))
            signs = np.where((own @ axes.T).sum(axis=0) < 0, -1, 1)
            blocks.append(axes * (signs * values / math.sqrt(own.shape[0]))[:, None])
        owners = np.repeat(np.arange(len(sizes)), [len(block) for block in blocks])
        return {"vectors": np.vstack(blocks), "owners": owners}


class FeatureView:
    """Counts, tables and embeddings: scaled features, cut to their principal axes."""

    def __init__(self, records: Points, kind: Kind) -> None:
        self.centre, self.spread = moments(records)
        self.scales = feature_scales(self.spread, kind)
        self.scaled = Standardised.of(records, self.centre, self.scales)
        self.coordinates = unit_rows(
            lifted(leading_coordinates(self.scaled, _AXES[kind])), np.float32
        )

    def graph(self) -> Graph:
        return neighbour_graph(*nearest_neighbours(self.coordinates, NEIGHBOURS, positive=True))

    def describe(self, pieces: Array, sizes: Array) -> dict[str, Array]:
        """Means are in the device's own standard units, which float32 holds at any offset."""
        means = self.scaled.combined(_averaging(pieces)) * self.scales * reciprocal(self.spread)
        return _means(means) | {"centre": self.centre, "spread": self.spread}


def structure(points: Points, distinct: Directions, kind: Kind) -> Array:
    """The `echo` of a sample of the records, as they were measured."""
    rows = distinct.firsts
    if len(rows) > _TESTED_POINTS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _TESTED_POINTS, replace=False))
    sample = dense(points if len(rows) == points.shape[0] else points[rows])
    return echo(sample, np.arange(len(rows)), partial(_deviations, kind=kind))


def _deviations(records: Array, kind: Kind) -> Array:
    if kind == "counts":  # Pearson's residuals, since depth alone is no structure
        expected = np.outer(records.sum(axis=1), records.sum(axis=0) / (records.sum() or 1))
        return (records - expected) * reciprocal(np.sqrt(expected))
    centred = records - records.mean(axis=0)
    return centred * reciprocal(moments(records)[1]) if kind == "table" else centred


def _averaging(pieces: Array) -> Points:
    """Dense weights are quicker to set up, and sparse ones to apply to many points."""
    counts = np.bincount(pieces).astype(np.float32)[:, None]
    few = len(pieces) <= 1000
    return (pieces == np.arange(len(counts))[:, None]) / counts if few else members(pieces) / counts


def _means(vectors: Array) -> dict[str, Array]:
    return {"vectors": vectors, "owners": np.arange(len(vectors))}

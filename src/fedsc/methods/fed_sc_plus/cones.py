"""On the server: pieces that lie to one side of the origin, compared by their means."""

import math

import numpy as np
from scipy import sparse

from fedsc.methods.fed_sc_plus.segmentation import GAMMA
from fedsc.methods.fed_sc_plus.uploads import Pool
from fedsc.numerics.diffusion import cluster_means
from fedsc.numerics.graphs import coefficient_graph
from fedsc.numerics.homotopy import solve_lassos
from fedsc.numerics.points import Array, Graph, unit_rows
from fedsc.numerics.threads import map_blocks
from fedsc.numerics.whitening import leading_span, whitening

_MOST_DIMENSIONS = 1024
_CANDIDATES = 32
_BLOCK = 256
_TOTAL_SHARE = 0.01  # of the total scatter, added where the other kinds say too little
_SHARPNESS = 18.0  # turns whitened cosines into log-probabilities
_CLEAR_GAIN = 0.05  # in the mean cosine between a piece and its best match on another device
_CLEAR_ASYMMETRY = 0.07  # by which that must beat the match of the piece's opposite
_CLOSE_MATCH = 0.7  # unless it is this good: two classes are opposite each other once centred


class Cones:
    """The pieces' means, in a space where what differs between linked pieces counts for less."""

    link_weight = 1.5  # of all links, against all of the graph

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        means = unit_rows(pool.vectors[pool.starts], np.float32)
        self.centre = means.mean(axis=0)
        self.centred = means - self.centre
        self.span = None
        if means.shape[1] > min(len(means), _MOST_DIMENSIONS):
            self.span = leading_span(self.centred, _MOST_DIMENSIONS)
            self.centred = self.centred @ self.span
        whitened = self.centred @ self._link_metric()
        self.recentred = self._has_batch_effects(whitened)
        if self.recentred:
            self.centred, whitened = map(self._less_device_means, (self.centred, whitened))
        self.points = unit_rows(whitened, np.float32)

    def graph(self) -> Graph:
        """Each piece as a sparse, positive combination of its neighbours on other devices."""
        rows = np.arange(len(self.points))
        coefficients = sparse.vstack(map_blocks(self._express, rows, _BLOCK), format="csr")
        return coefficient_graph(coefficients, normalize=False)

    def prototypes(self, labels: Array) -> dict[str, Array]:
        """A linear score for each cluster, after Fisher: a log-probability up to a constant."""
        means = cluster_means(self.centred, labels, self.pool.sizes)
        metric = self._cluster_metric(self.centred - means[labels])
        typical = np.median(np.linalg.norm(self.centred @ metric, axis=1))
        scorers = unit_rows(means @ metric, np.float32) @ metric.T
        scorers *= _SHARPNESS / max(typical, 1e-20)
        if self.span is not None:
            scorers = scorers @ self.span.T
        return {
            "prototypes": scorers,
            "offsets": -scorers @ self.centre,
            "recentred": np.array([self.recentred], np.uint8),
        }

    def _link_metric(self) -> Array:
        links = self.pool.links.astype(np.float32)
        laplacian = sparse.diags_array(links.sum(axis=1) + _TOTAL_SHARE) - links
        return whitening(self.centred.T @ (laplacian @ self.centred))

    def _less_device_means(self, points: Array) -> Array:
        return points - cluster_means(points, self.pool.devices)[self.pool.devices]

    def _has_batch_effects(self, points: Array) -> bool:
        """Whether centring each device on its own mean clearly brings the devices together.

        It does so where they hold the same classes, measured differently. But it also does where
        each holds one class of its own, and then leaves only the scatter within classes. That is
        told apart by its symmetry: a piece's opposite matches elsewhere as well as the piece does.
        """
        devices = self.pool.devices
        rows = np.arange(0, len(points), math.ceil(len(points) / _BLOCK))

        def agreement(points: Array, sign: int = 1) -> float:
            unit = unit_rows(points, np.float32)
            cosines = sign * unit[rows] @ unit.T
            return float(np.where(devices[rows, None] == devices, 0, cosines).max(axis=1).mean())

        if agreement(self._less_device_means(points)) <= agreement(points) + _CLEAR_GAIN:
            return False
        left = self._less_device_means(self.centred)
        return agreement(left) > min(agreement(left, -1) + _CLEAR_ASYMMETRY, _CLOSE_MATCH)

    def _cluster_metric(self, residuals: Array) -> Array:
        return whitening(residuals.T @ residuals + _TOTAL_SHARE * (self.centred.T @ self.centred))

    def _excluded(self, rows: Array) -> Array:
        """A device's pieces share its batch effects, and their links already speak for them."""
        devices = self.pool.devices
        # A device with most of the pieces has too few others to draw on.
        outnumbered = np.bincount(devices)[devices[rows]] <= 2 / 3 * len(devices)
        return (devices[rows, None] == devices) & outnumbered[:, None]

    def _express(self, rows: Array) -> sparse.csr_array:
        cosines = self.points[rows] @ self.points.T
        cosines[self._excluded(rows)] = cosines[np.arange(len(rows)), rows] = -1
        count = min(_CANDIDATES, len(self.points))
        nearest = np.argpartition(cosines, -count, axis=1)[:, -count:]
        target = np.zeros(1, np.int64)
        weights, columns = [], []
        for row, own, candidates in zip(rows, cosines, nearest, strict=True):
            chosen = np.append(row, candidates[own[candidates] > 0])
            block = self.points[chosen]
            gram = (block @ block.T).astype(np.float64)
            values, support = solve_lassos(gram, target, 1 / GAMMA, 0.0, True)[:2]
            # A piece with no true match still picks some, so an edge is only as good as its cosine.
            weights.append(values / np.linalg.norm(values) * gram[0, support])
            columns.append(chosen[support])
        starts = np.cumsum([0, *map(len, weights)])
        parts = (np.concatenate(weights), np.concatenate(columns), starts)
        return sparse.csr_array(parts, shape=cosines.shape)

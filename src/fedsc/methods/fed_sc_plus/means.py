"""On the server: pieces compared by their means."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedsc.federation.messages import Upload
from fedsc.methods.fed_sc_plus.batches import find_batches
from fedsc.methods.fed_sc_plus.pool import Pool
from fedsc.methods.fed_sc_plus.uploads import piece_means
from fedsc.methods.fed_sc_plus.views import GAMMA, NEIGHBOURS
from fedsc.numerics.diffusion import cluster_means
from fedsc.numerics.graphs import coefficient_graph, neighbour_graph
from fedsc.numerics.homotopy import solve_lassos
from fedsc.numerics.neighbours import strongest_in
from fedsc.numerics.points import Array, Graph, unit_rows
from fedsc.numerics.standardising import lifted
from fedsc.numerics.threads import map_blocks
from fedsc.numerics.whitening import leading_axes, whitening

# The principal axes kept: at least so many, and so many for each cluster.
_AXES = {"signal": (50, 3), "counts": (10, 1), "table": (30, 2), "embedding": (30, 2)}
_CANDIDATES = 32
_PIECES_PER_NEIGHBOUR = 30
_BLOCK = 256
_TOTAL_SHARE = 0.01  # of the total scatter, added where the other kinds say too little
_SHARPNESS = 18.0  # turns whitened cosines into log-probabilities
_TELLING_PIECES = 3  # a device with fewer has a mean that says nothing about its shift


def axis_count(kind: str, n_clusters: int) -> int:
    least, each = _AXES[kind]
    return max(least, each * n_clusters)


class Means:
    """The pieces' means, in a space where what differs between linked pieces counts for less."""

    link_weight = 1.5  # of all links, against all of the graph

    def __init__(self, pool: Pool, n_clusters: int, batch: str) -> None:
        self.pool = pool
        self.centre = pool.means.mean(axis=0)
        centred = pool.means - self.centre
        self.axes = leading_axes(centred, axis_count(pool.kind, n_clusters))
        self.centred = centred @ self.axes
        metric = self._link_metric()
        self.batches = find_batches(self.centred, metric, pool, batch)
        self.centred -= self.batches.shifts[pool.devices]
        self.points = unit_rows(self._lifted(self.centred @ metric), np.float32)

    def graph(self) -> Graph:
        """Each piece with its neighbours on other devices; for signals, as a sparse sum of them."""
        size = len(self.points)
        few = min(NEIGHBOURS, max(2, size // _PIECES_PER_NEIGHBOUR))
        count = {"signal": _CANDIDATES, "counts": min(NEIGHBOURS, 2 + size // 8)}.get(
            self.pool.kind, few
        )
        found = map_blocks(lambda rows: self._nearest(rows, count), np.arange(size), _BLOCK)
        columns, cosines = (np.vstack(parts) for parts in zip(*found, strict=True))
        if self.pool.kind != "signal":
            return neighbour_graph(columns, cosines)
        chosen = np.where(cosines > 0, columns, -1)
        blocks = map_blocks(lambda rows: self._express(rows, chosen), np.arange(size), _BLOCK)
        return coefficient_graph(sparse.vstack(blocks, format="csr"), normalize=False)

    def prototypes(self, labels: Array) -> "Scorers":
        """A linear score for each cluster, after Fisher: a log-probability up to a constant."""
        means = cluster_means(self.centred, labels, self.pool.weights)
        residuals = self.centred - means[labels]
        total = self.centred.T @ self.centred
        metric = whitening(residuals.T @ residuals + _TOTAL_SHARE * total)
        points = self._lifted(self.centred @ metric)
        typical = max(np.median(np.linalg.norm(points, axis=1)), 1e-20)
        directions = unit_rows(cluster_means(points, labels, self.pool.weights))
        directions *= _SHARPNESS / typical
        on_axes = directions[:, :-1] @ metric.T
        scorers = on_axes @ self.axes.T
        constants = directions[:, -1] * points[0, -1]
        offsets = constants - scorers @ self.centre
        if scaling := self.pool.scaling:  # in double precision, since a table may have any offset
            scorers *= scaling.factors
            offsets -= scorers @ scaling.centre
        else:
            scorers, offsets = scorers.astype(np.float32), offsets.astype(np.float32)
        shifted = None
        if self.batches.corrected:
            shifted = (offsets - self.batches.shifts @ on_axes.T).astype(offsets.dtype)
        return Scorers(scorers, offsets, shifted, constants)

    def reach(self, labels: Array) -> float:
        """The largest shift that was removed, over the typical distance between clusters."""
        means = cluster_means(self.centred, labels, self.pool.weights)[labels]
        spread = np.sqrt(means.var(axis=0).sum())
        shifts = self.batches.shifts - np.median(self.batches.shifts, axis=0)
        return float(np.linalg.norm(shifts, axis=1).max() / (2 * spread or np.inf))

    def _lifted(self, points: Array) -> Array:
        # Noise draws a cell towards the centre, so there only the direction is to be trusted.
        return lifted(points, 0 if self.pool.kind == "counts" else 0.7)

    def _link_metric(self) -> Array:
        if self.pool.kind == "counts":  # related cell types are linked, and must stay apart
            return np.eye(self.centred.shape[1], dtype=np.float32)
        links = self.pool.links.astype(np.float32)
        laplacian = sparse.diags_array(links.sum(axis=1) + _TOTAL_SHARE) - links
        return whitening(self.centred.T @ (laplacian @ self.centred))

    def _excluded(self, rows: Array) -> Array:
        """A device's pieces share its batch effects, and their links already speak for them."""
        devices = self.pool.devices
        # A device with most of the pieces has too few others to draw on.
        outnumbered = np.bincount(devices) <= 2 / 3 * len(devices)
        # One whose records are all alike may be the only one with their class.
        barred = (outnumbered & ~self.pool.uniform)[devices[rows]]
        return (devices[rows, None] == devices) & barred[:, None]

    def _nearest(self, rows: Array, count: int) -> tuple[Array, Array]:
        cosines = self.points[rows] @ self.points.T
        cosines[self._excluded(rows)] = cosines[np.arange(len(rows)), rows] = -1
        return strongest_in([cosines], min(count, len(self.points)), np.full(len(rows), -1), True)

    def _express(self, rows: Array, candidates: Array) -> sparse.csr_array:
        target = np.zeros(1, np.int64)
        weights, columns = [], []
        for row, own in zip(rows, candidates[rows], strict=True):
            chosen = np.append(row, own[own >= 0])
            block = self.points[chosen]
            gram = (block @ block.T).astype(np.float64)
            values, support = solve_lassos(gram, target, 1 / GAMMA, 0.0, True)[:2]
            # A piece with no true match still picks some, so an edge is only as good as its cosine.
            weights.append(values / np.sqrt(values @ values) * gram[0, support])
            columns.append(chosen[support])
        starts = np.cumsum([0, *map(len, weights)])
        parts = (np.concatenate(weights), np.concatenate(columns), starts)
        return sparse.csr_array(parts, shape=(len(rows), len(self.points)))


@dataclass(frozen=True)
class Scorers:
    scorers: Array
    offsets: Array
    shifted: Array | None  # under batch correction, the offsets of each device of the pool
    constants: Array  # the scores of a point at its device's centre

    def reply(self, device: int) -> dict[str, Array]:
        """For a device of the pool."""
        offsets = self.offsets if self.shifted is None else self.shifted[device]
        return {"prototypes": self.scorers, "offsets": offsets}

    def answer(self, upload: Upload, shifted: bool) -> dict[str, Array]:
        """For any other device, with its pieces' labels. `shifted` if it is known to be."""
        scores, offsets = piece_means(upload) @ self.scorers.T, self.offsets
        if (shifted or self.shifted is not None) and len(scores) >= _TELLING_PIECES:
            offsets = (self.constants - scores.mean(axis=0)).astype(offsets.dtype)
        labels = np.argmax(scores + offsets, axis=1)
        return {"labels": labels, "prototypes": self.scorers, "offsets": offsets}

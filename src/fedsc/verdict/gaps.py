"""Is there a gap between two clusters, or are they slices of one lump?

A lump, however correlated, skewed or drawn out, has no dip in its density where it is cut. As in
a dip test, the density is read along the line between two clusters. Only the sites that hold both
count, each about its own midpoint, so that no shift of a site makes or hides a gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist

from fedsc.numerics.points import Array, unit_rows
from fedsc.verdict.dependence import dependent
from fedsc.verdict.pieces import Pieces, averages
from fedsc.verdict.recurrence import FOLLOWS_SITES, site_overlap

_NEIGHBOURS = 3  # clusters that each is tested against
_DIP, _PRIVATE_DIP = 0.5, 0.4  # of the lower peak; under ε, weak ties are not sent
_DIP_IN_TIES = 0.2
_ERRORS = 3
_SPACING = 0.3  # a piece's variance, over its squared distance to those that it is tied to
_WELL_TIED = 0.3  # the share of a piece's ties that leave it, at least, within a lump
_LEAST_WIDTH = 0.08  # of a piece, over the distance between the clusters
_THINNEST_CUT = 3  # records' worth of ties, through any lump
_FEW_CATEGORIES = 3
_OPPOSITE, _FEW_BETWEEN = -0.8, 0.035  # a cosine, and a share of the records
_GRID = np.linspace(-0.6, 0.6, 25)  # the means are at ±0.5; further out, a bent path piles up


class Gap(IntEnum):
    NONE = 0
    LIKELY = 1  # deep enough, but among too few records
    SURE = 2


@dataclass(frozen=True)
class Border:
    clusters: tuple[int, int]
    gap: Gap
    restated: tuple[int, ...] = ()  # the first columns of categories that alone make a gap


def borders(pieces: Pieces, labels: Array) -> list[Border]:
    """Between neighbouring clusters that some site holds both of. A label of -1 is left out."""
    if not pieces.linked:
        return []
    found = []
    for clusters in _neighbours(pieces, labels):
        pair = _Pair(pieces, labels, clusters)
        gap = pair.density_dip(pair.means)
        if gap < Gap.SURE and not pieces.private:  # private ties are too noisy to count alone
            gap = max(gap, pair.ties_dip())
        rest, categories = pair.without_categories()
        if gap and categories:
            gap = min(gap, pair.density_dip(rest))
            found.append(Border(clusters, gap, () if gap else categories))
        else:
            found.append(Border(clusters, gap))
    return found


def lumps(found: list[Border], count: int) -> Array:
    """For each cluster, the lump that it forms with those that it runs into."""
    touching = np.zeros((count, count), bool)
    for border in found:
        touching[border.clusters] = not border.gap
    return connected_components(touching, directed=False)[1]


def any_gap(found: list[Border], count: int) -> bool:
    """A sure one, that no chain of touching clusters goes around."""
    lump = lumps(found, count)
    sure = (border.clusters for border in found if border.gap == Gap.SURE)
    return any(lump[one] != lump[other] for one, other in sure)


def beyond_chance(pieces: Pieces, labels: Array) -> bool:
    """False only for noise: independent features, no gap, and no sites that differ."""
    return (
        dependent(pieces) is not False
        or any_gap(borders(pieces, labels), labels.max() + 1)
        or _sites_lie_apart(pieces, labels)
    )


def _sites_lie_apart(pieces: Pieces, labels: Array) -> bool:
    """Sites with a class each have nothing to show within themselves."""
    if site_overlap(pieces.counts(labels)) < FOLLOWS_SITES:
        return False
    if not pieces.linked:  # and so their scatter is unknown
        return True
    within = pieces.compared(corrected=True)
    between = pieces.sizes @ np.sum((pieces.means - within) ** 2, axis=1)
    # The second term is what sampling alone puts between the sites' means.
    by_chance = pieces.scatter**2 @ (pieces.totals + 2 * within.shape[1])
    return bool(between > by_chance + pieces.sizes @ np.sum(within**2, axis=1) / 2)


def _neighbours(pieces: Pieces, labels: Array) -> Iterator[tuple[int, int]]:
    """The nearest, the most tied, and a spanning tree, so that only gaps can part the clusters."""
    inside, count = np.flatnonzero(labels >= 0), labels.max() + 1
    members = sparse.csr_array(
        (np.ones(len(inside)), (labels[inside], inside)), (count, len(labels))
    )
    held = pieces.counts(labels).astype(float)
    together = (held @ held.T > 0) & ~np.eye(count, dtype=bool)
    centres = averages(pieces.means[inside], labels[inside], pieces.sizes[inside], count)
    distances = (cdist(centres, centres) + 1e-6) * together
    chosen = minimum_spanning_tree(distances).toarray() > 0
    nearest = np.argsort(np.where(together, distances, np.inf))[:, :_NEIGHBOURS]
    most_tied = ((members @ pieces.ties @ members.T).toarray() * together).argmax(axis=1)
    chosen[np.arange(count)[:, None], np.column_stack((nearest, most_tied))] = True
    yield from map(tuple, np.argwhere(np.triu((chosen | chosen.T) & together)).tolist())


class _Pair:
    """The pieces of two clusters, at the sites that hold both."""

    def __init__(self, pieces: Pieces, labels: Array, clusters: tuple[int, int]) -> None:
        shared = np.intersect1d(*(pieces.sites[labels == cluster] for cluster in clusters))
        rows = np.flatnonzero(np.isin(labels, clusters) & np.isin(pieces.sites, shared))
        self.pieces, self.means, self.sizes = pieces, pieces.means[rows], pieces.sizes[rows]
        self.sites = np.searchsorted(shared, pieces.sites[rows])
        self.second = labels[rows] == clusters[1]
        self.cells = 2 * self.sites + self.second  # a cluster at a site
        self.ties = pieces.ties[rows][:, rows].tocoo()
        self.scatter = pieces.scatter[pieces.sites[rows]]
        self.rows = rows

    def density_dip(self, means: Array) -> Gap:
        """A piece is a bell as wide as its own scatter and its ties to other pieces suggest."""
        places, distance = self._along_line(means)
        if distance <= 0:
            return Gap.NONE
        # Scaled to length 1, a long lump about the origin crowds at two poles, with few between.
        between = np.abs(places) < (0.3 if self.pieces.private else 0.4)
        if self._are_poles() and np.average(between, weights=self.sizes) > _FEW_BETWEEN:
            return Gap.NONE
        rows, ties = self.ties.row, self.ties.data
        # A piece's strongest ties are to those next to it. Its weak ones go anywhere.
        squares = averages((places[rows] - places[self.ties.col]) ** 2, rows, ties**2, len(places))
        # One that is less tied than most stands apart, and its neighbours say less of its width.
        tied = np.bincount(rows, ties, len(places)) / self.sizes
        tied = np.minimum(tied / max(np.median(tied), _WELL_TIED), 1)
        variances = _SPACING * tied**1.5 * squares
        widths = np.sqrt(np.maximum(variances, (self.scatter / distance) ** 2) + _LEAST_WIDTH**2)
        bells = np.exp(-0.5 * ((_GRID[:, None] - places) / widths) ** 2) / widths
        # As records within a third of the distance.
        counts = bells @ self.sizes / np.sqrt(2 * np.pi) / 3
        left, right = np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1]
        peaks = np.minimum(left, right) + 1e-9
        at = np.where(np.abs(_GRID) < 0.3, counts / peaks, np.inf).argmin()
        return _gap(counts[at], peaks[at], _PRIVATE_DIP if self.pieces.private else _DIP)

    def ties_dip(self) -> Gap:
        """Against a parallel cut through the middle of each. Subspaces and rings need this."""
        order = np.lexsort((self._along_line(self.means)[0], self.cells))
        cells, sizes = self.cells[order], self.sizes[order]
        totals = np.bincount(cells, sizes)
        middles = np.cumsum(sizes) - sizes / 2 - (np.cumsum(totals) - totals)[cells]
        upper = (middles > totals[cells] / 2)[np.argsort(order)]
        one, other, ties = self.ties.row, self.ties.col, self.ties.data
        cut = (self.cells[one] == self.cells[other]) & (upper[one] > upper[other])
        inner = np.bincount(self.cells[one], ties * cut, len(totals))
        inner = np.where(np.bincount(cells) > 1, inner, _THINNEST_CUT).reshape(-1, 2).sum(axis=0)
        return _gap(ties[self.second[one] > self.second[other]].sum(), inner.min(), _DIP_IN_TIES)

    def without_categories(self) -> tuple[Array, tuple[int, ...]]:
        """The means without the few categories that differ most. Any category has gaps."""
        categories = self.pieces.categories
        if (columns := categories >= 0).any():
            first, second = averages(self.means, self.second.astype(int), self.sizes, 2)
            squares = np.bincount(categories[columns], (second - first)[columns] ** 2)
            most = np.argsort(-squares)[:_FEW_CATEGORIES]
            most = most[squares[most] > 0.1 * squares.max()]
            return self.means * ~np.isin(categories, most), tuple(most.tolist())
        return self.means, ()

    def _are_poles(self) -> bool:
        if self.pieces.kind == "table" or not (self.pieces.kind == "signal" or self.pieces.private):
            return False
        ends = averages(self.pieces.values[self.rows], self.second.astype(int), self.sizes, 2)
        return bool(np.dot(*unit_rows(ends)) < _OPPOSITE)

    def _along_line(self, means: Array) -> tuple[Array, float]:
        """Each piece's place, and the distance between the clusters, which is the places' unit.

        A site's line comes from the other sites, since among many features its own would part
        even noise. As in Fisher's discriminant, it avoids the axes along which classes spread.
        """
        count = self.sites.max() + 1
        ends = averages(means, self.cells, self.sizes, 2 * count).reshape(count, 2, -1)
        weights = 1 / np.sum(1 / np.bincount(self.cells, self.sizes).reshape(count, 2), axis=1)
        contrasts = (ends[:, 1] - ends[:, 0]) * weights[:, None]
        lines = contrasts.sum(axis=0) - contrasts * (count > 1)
        axes, damping = self.pieces.local_axes
        lines = unit_rows(lines - lines @ axes * damping @ axes.T)
        distance = float(np.sum(contrasts * lines) / weights.sum())
        places = np.sum((means - ends.mean(axis=1)[self.sites]) * lines[self.sites], axis=1)
        return places / (distance or 1), distance


def _gap(valley: float, peak: float, depth: float) -> Gap:
    if valley >= depth * peak:
        return Gap.NONE
    # The root of a count has a standard error of a half.
    return Gap.SURE if np.sqrt(2) * (np.sqrt(peak) - np.sqrt(valley)) > _ERRORS else Gap.LIKELY

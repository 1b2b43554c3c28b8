"""All sites' pieces in one table, whatever the method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from fedsc.federation.messages import ServerState, Upload
from fedsc.federation.pieces import LINK_LEVELS
from fedsc.numerics.points import UNASSIGNED, Array, Graph, unit_rows
from fedsc.numerics.standardising import reciprocal
from fedsc.numerics.whitening import leading_axes

_AXES = 30
_RIDGE = 2  # mean variances


@dataclass(frozen=True)
class Pieces:
    """In order of site. A site may have none."""

    uploads: Sequence[Upload]
    settings: Any
    values: Array  # each piece's mean, in the features' own units; NaN if missing
    sizes: Array  # 1 where the method does not send them
    sites: Array
    odd: Array  # each site's `Oddity`: such a site does not count towards the features' scales

    @classmethod
    def of(
        cls,
        uploads: Sequence[Upload],
        piece_means: Callable[[Upload], Array],
        settings: Any,
        odd: Array | None = None,
    ) -> Self:
        """`piece_means` is for uploads with sizes. In the others, each vector is a piece."""
        sent = [upload for upload in uploads if len(upload["vectors"])]
        values = np.vstack([_values(upload, piece_means) for upload in sent])
        sizes = [upload.get("sizes", np.ones(len(upload["vectors"]))) for upload in uploads]
        sites = np.repeat(np.arange(len(uploads)), list(map(len, sizes)))
        odd = np.zeros(len(uploads), np.uint8) if odd is None else odd
        return cls(uploads, settings, values, np.concatenate(sizes).astype(np.int64), sites, odd)

    @property
    def kind(self) -> str:
        return getattr(self.settings, "kind", None) or "signal"

    @property
    def private(self) -> bool:
        return getattr(self.settings, "epsilon", None) is not None

    @property
    def linked(self) -> bool:
        return "links" in self.uploads[0]

    @property
    def subspaces(self) -> bool:
        """Whether most records may fill subspaces, of which a mean says nothing."""
        sides = [upload["two_sided"][0] for upload in self.uploads]
        return bool(np.average(sides, weights=self.totals) > 0.5)

    @cached_property
    def totals(self) -> Array:
        """The size of each site."""
        return np.bincount(self.sites, self.sizes, len(self.uploads))

    def counts(self, labels: Array) -> Array:
        """Sizes by cluster and site. Here, as in all that takes labels, -1 is left out."""
        counts = np.zeros((labels.max() + 2, len(self.uploads)), np.int64)
        np.add.at(counts, (labels, self.sites), self.sizes)
        return counts[:-1]

    def compared(self, corrected: bool) -> Array:
        """The means, less their site's if batch effects were corrected."""
        centres = averages(self.means, self.sites, self.sizes, len(self.uploads))
        return self.means - centres[self.sites] if corrected else self.means

    @cached_property
    def site_moments(self) -> tuple[Array, Array]:
        """Each site's mean and deviation of each feature; NaN where it says nothing of one."""
        if self.kind == "signal":  # records have length 1, and their spread is not sent
            centres = averages(self.values, self.sites, self.sizes, len(self.uploads))
            spreads = np.sqrt(np.maximum(1 - np.sum(centres**2, axis=1), 0) / centres.shape[1])
            spreads = np.broadcast_to(spreads[:, None], centres.shape)
        else:
            centres, spreads = (
                np.array([upload[name] for upload in self.uploads]) for name in ("centre", "spread")
            )
        seen = averages(~np.isnan(self.values), self.sites, self.sizes, len(self.uploads)) > 0
        return np.where(seen, centres, np.nan), np.where(seen, spreads, np.nan)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Each feature's mean and deviation, as if the records were pooled."""
        centres, spreads = self.site_moments
        weights = (self.totals * (self.odd == 0))[:, None] * ~np.isnan(centres + spreads)
        weights = weights * reciprocal(weights.sum(axis=0))
        centre = np.nansum(weights * centres, axis=0)
        variance = np.nansum(weights * (spreads**2 + (centres - centre) ** 2), axis=0)
        if self.kind == "signal":
            variance[:] = variance.mean()
        return centre, np.sqrt(variance) * (variance > (1e-12 * centre) ** 2)

    @cached_property
    def scales(self) -> Array:
        """What each feature is multiplied by, for distances: only a table's differ in unit."""
        deviations = self.moments[1]
        typical = np.full(len(deviations), np.sqrt(np.mean(deviations**2)))
        return reciprocal(deviations if self.kind == "table" else typical)

    @cached_property
    def means(self) -> Array:
        """The values, centred and scaled. A missing one is 0."""
        return np.nan_to_num((self.values - self.moments[0]) * self.scales).astype(np.float32)

    @cached_property
    def scatter(self) -> Array:
        """Of each site's records about their pieces' means, in a typical feature of `means`."""
        centres, spreads = self.site_moments
        count, width = centres.shape
        offsets = np.nansum(((self.values - centres[self.sites]) * self.scales) ** 2, axis=1)
        between = averages(offsets, self.sites, self.sizes, count)
        squares = np.nansum((spreads * self.scales) ** 2, axis=1) - between
        return np.sqrt(np.maximum(squares, 0) / width)

    @cached_property
    def ties(self) -> Graph:
        """Between two pieces of a site, in records' worth of neighbours."""
        blocks = [upload["links"] for upload in self.uploads if len(upload["sizes"])]
        links = sparse.coo_array(sparse.block_diag(blocks))
        links.eliminate_zeros()
        one, other = self.sizes[links.row], self.sizes[links.col]
        # A link is the mean of the shares that the ties have of either piece.
        records = links.data / LINK_LEVELS * 2 * one * other / (one + other)
        return sparse.csr_array((records, (links.row, links.col)), shape=links.shape)

    @cached_property
    def local_axes(self) -> tuple[Array, Array]:
        """The axes along which tied pieces differ, and from 0 to 1 how much they do."""
        axes = leading_axes(self.means, _AXES)
        places = self.means @ axes
        variances, rotation = np.linalg.eigh(places.T @ (laplacian(self.ties) @ places))
        variances = np.maximum(variances, 1e-12)
        return axes @ rotation, variances / (variances + _RIDGE * variances.mean())

    @cached_property
    def categories(self) -> Array:
        """For each feature, the first column of its category, or -1 for a number.

        A column of a few whole numbers counts as one, and so do dummies, which sum to 1.
        """
        found = np.full(self.values.shape[1], -1)
        if self.kind != "table":
            return found
        start = 0
        for count in self.settings.levels or ():
            found[start : start + count] = start
            start += count or 1
        for column in np.flatnonzero(discrete := self._discrete()):
            if found[column] < 0:
                run = np.cumprod(discrete[column:] & (found[column:] < 0)).sum()
                sums = np.cumsum(np.nan_to_num(self.values[:, column : column + run]), axis=1)
                misses = np.average(np.abs(sums - 1), axis=0, weights=self.sizes)
                dummies = misses.argmin() + 1 if misses.min() < 0.1 else 1
                found[column : column + dummies] = column
        return found

    def _discrete(self) -> Array:
        if self.private:  # only the bounds can say
            return np.ptp(self.settings.bounds, axis=1) == 1
        unknown = np.zeros(self.values.shape[1], bool)
        flags = np.array([upload.get("discrete", unknown) for upload in self.uploads], bool)
        return (flags | np.isnan(self.site_moments[0])).all(axis=0)


@dataclass(frozen=True)
class Clustering:
    """What is judged."""

    names: list[str]  # of the sites
    features: Sequence[str]
    pieces: Pieces
    state: ServerState

    @classmethod
    def of(
        cls,
        uploads: Mapping[str, Upload],
        piece_means: Callable[[Upload], Array],
        settings: Any,
        state: ServerState,
        features: Sequence[str],
    ) -> Self:
        names = sorted(uploads)
        pieces = Pieces.of(
            [uploads[name] for name in names], piece_means, settings, odd=state.get("odd")
        )
        return cls(names, features, pieces, state)

    @property
    def labels(self) -> Array:
        """Of the pieces, with -1 for those of an odd site."""
        return np.where(self.pieces.odd[self.pieces.sites], UNASSIGNED, self.state["labels"])

    @property
    def corrected(self) -> bool:
        return bool(self.state.get("batch_corrected", [False])[0])


def averages(rows: Array, groups: Array, weights: Array, count: int) -> Array:
    """The weighted mean of the rows in each of `count` groups; 0 for an empty one."""
    shares = weights * reciprocal(np.bincount(groups, weights, count))[groups]
    return sparse.csr_array((shares, (groups, np.arange(len(rows)))), (count, len(rows))) @ rows


def _values(upload: Upload, piece_means: Callable[[Upload], Array]) -> Array:
    if "sizes" not in upload:
        vectors = unit_rows(upload["vectors"])  # Fed-SC's has a random sign
        return vectors * np.where(vectors.sum(axis=1) < 0, -1, 1)[:, None]
    means = piece_means(upload)
    if "centre" in upload:
        return means
    # A signal's is only a direction. It gets the length that its records' scatter leaves.
    first = upload["vectors"][np.unique(upload["owners"], return_index=True)[1]]
    along, across = np.sum(means * first, axis=1), np.maximum(1 - np.sum(first**2, axis=1), 1e-12)
    return means * (np.abs(along) / np.sqrt(along**2 + across))[:, None]

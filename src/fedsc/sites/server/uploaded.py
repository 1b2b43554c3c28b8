"""All sites' uploaded groups in one table, whatever the method."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from fedsc.federation.messages import ServerState, Upload
from fedsc.methods.fed_sc_plus.kinds import Kind
from fedsc.methods.fed_sc_plus.pool import Scaling
from fedsc.methods.fed_sc_plus.uploads import piece_means
from fedsc.numerics.points import Array, unit_rows
from fedsc.numerics.standardising import reciprocal


@dataclass(frozen=True)
class Uploaded:
    names: list[str]  # of the sites
    kind: Kind
    means: Array  # of each group, with the features weighted as the server weighted them
    deviations: Array  # of each feature among the records, in those units
    weights: Array  # each group's size, or 1
    sites: Array  # of each group
    clusters: Array  # of each group
    usual: Array  # of each group: whether it has a cluster, and its site is not odd
    corrected: bool  # for batch effects

    @classmethod
    def of(cls, uploads: Mapping[str, Upload], state: ServerState, kind: Kind) -> Self:
        names = sorted(uploads)
        ordered = [uploads[name] for name in names]
        sizes = [upload.get("sizes", np.ones(len(upload["vectors"]), int)) for upload in ordered]
        sites = np.repeat(np.arange(len(names)), list(map(len, sizes)))
        weights = np.concatenate(sizes).astype(np.int64)
        usual = (state["labels"] >= 0) & (state.get("odd", np.zeros(len(names)))[sites] == 0)
        if kind == "signal":
            means = np.vstack([_direction(upload) for upload in ordered if len(upload["vectors"])])
            spread = 1 - np.sum(np.average(means, axis=0, weights=weights) ** 2)
            deviations = np.full(means.shape[1], np.sqrt(max(spread, 0) / means.shape[1]))
        else:
            totals = np.bincount(sites, weights * usual, len(names))
            scaling, plain = (Scaling.of(ordered, totals, own) for own in (kind, "table"))
            means = np.vstack([scaling.means(upload) for upload in ordered])
            deviations = scaling.factors * reciprocal(plain.factors)
        corrected = bool(state.get("batch_corrected", [False])[0])
        clusters = state["labels"]
        return cls(names, kind, means, deviations, weights, sites, clusters, usual, corrected)

    def sizes(self, counted: Array) -> Array:
        """(clusters, sites), of the groups that are `counted`."""
        sizes = np.zeros((self.clusters.max() + 1, len(self.names)), np.int64)
        np.add.at(sizes, (self.clusters[counted], self.sites[counted]), self.weights[counted])
        return sizes

    def compared(self) -> Array:
        """The means, less their site's if batches were corrected."""
        if not self.corrected:
            return self.means
        shares = (self.sites == np.arange(len(self.names))[:, None]) * self.weights
        centres = shares @ self.means * reciprocal(shares.sum(axis=1, dtype=float))[:, None]
        return self.means - centres[self.sites]


def _direction(upload: Upload) -> Array:
    if "owners" in upload:
        return piece_means(upload)
    vectors = unit_rows(upload["vectors"])
    return vectors * np.where(vectors.sum(axis=1) < 0, -1, 1)[:, None]  # Fed-SC's sign is random


def repeats(uploads: Mapping[str, Upload]) -> dict[str, str]:
    """Each site whose upload is of the same records as another's, with that other."""
    sent = [name for name in sorted(uploads) if len(uploads[name]["vectors"])]
    marks = {name: _mark(uploads[name]) for name in sent}
    return {
        later: first
        for first, later in reversed(list(combinations(sent, 2)))
        if np.array_equal(uploads[first]["vectors"], uploads[later]["vectors"])
        or (len(marks[first]) == len(marks[later]) > 0 and np.allclose(marks[first], marks[later]))
    }


def _mark(upload: Upload) -> Array:
    """What does not depend on how the records were grouped, which the site's name seeds."""
    if "sizes" not in upload:
        return np.empty(0)
    total = [upload["sizes"].sum(), *upload.get("structure", [])]
    if "centre" in upload:
        return np.concatenate((total, upload["centre"], upload["spread"]))
    if upload["two_sided"][0]:
        return np.array(total if "structure" in upload else [])
    # Shifted, so that a value near zero is compared on the scale of a whole vector.
    return np.concatenate((total, 1 + upload["sizes"] @ upload["vectors"] / total[0]))

"""On the server: a few ways to cluster the pieces, and the judge between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedsc.methods.fed_sc_plus.batches import Agreement, agreement, device_means, fitted_shifts
from fedsc.methods.fed_sc_plus.mixture import Mixture, MixtureFitter
from fedsc.methods.fed_sc_plus.piece_graph import MeanGraph
from fedsc.methods.fed_sc_plus.pool import Pool, Projection
from fedsc.methods.fed_sc_plus.spans import SpanGraph
from fedsc.numerics.diffusion import cluster_means, members
from fedsc.numerics.graphs import edge_list, share_within
from fedsc.numerics.linkage import AverageLinkage
from fedsc.numerics.points import Array, Graph, squared_lengths

_MOST_LINKED = 2000  # pieces, for a tree that needs all pairs
_APART = 0.8  # share of the edges within devices


@dataclass(frozen=True)
class Candidate:
    labels: Array  # of the pieces, from 0 without gaps
    scorer: Callable[[], dict[str, Array]]  # what labels a record: see `scoring`
    shifts: Array | None = None  # (devices, axes), under batch correction
    shares: Array | None = None  # (devices, clusters), of a mixture
    graph: Callable[[], Graph] | None = None


@dataclass(frozen=True)
class Choice:
    winner: Candidate
    projection: Projection
    agreement: Agreement


def choose(pool: Pool, count: int, seed: int) -> Choice:
    projection = Projection.of(pool, count)
    evidence = agreement(projection)

    def by_means() -> Candidate:
        found = _candidates(projection, count, corrections(pool, evidence), seed)
        best = max(found, key=partial(merit, projection, evidence))
        return _by_gaps(projection, count, best, seed) or best

    winner = _spans_or(by_means, pool, count, seed) if pool.two_sided else by_means()
    return Choice(winner, projection, evidence)


def corrections(pool: Pool, evidence: Agreement) -> list[bool]:
    """Whether to try without batch correction, and with it."""
    batch = pool.settings.batch if pool.devices.any() else "off"
    if batch == "auto":
        return [False, True] if evidence.centred > evidence.plain else [False]
    return [batch == "on"]


def merit(projection: Projection, evidence: Agreement, candidate: Candidate) -> float:
    """The devices' own graphs say whether clusters are well cut, and no batch effect reaches them.

    They cannot say whether one device's cluster is another's, which the scatter does.
    """
    pool, tuning = projection.pool, projection.pool.tuning
    score = device_modularity(pool, candidate.labels)
    score -= tuning.scatter_weight * np.log(_scatter(projection, candidate))
    if (candidate.shares is not None) != suits_mixture(projection):
        score -= tuning.rival_margin
    if candidate.shifts is not None:
        # Any lump can be cut, so a shift that lays unlike devices over each other gains too.
        by_chance = tuning.asymmetry_error / np.sqrt(len(pool.devices))
        score -= np.interp(evidence.centred - evidence.mirrored - by_chance, *tuning.shift_margins)
    return score


def suits_mixture(projection: Projection) -> bool:
    """A table's few columns are each worth modelling. Principal axes are not."""
    settings = projection.pool.settings
    return settings.recipe.columns and not projection.reduced and settings.epsilon is None


def device_modularity(pool: Pool, labels: Array) -> float:
    """Newman's, of each device's graph of records as the links give it, averaged over devices."""
    rows, columns, shares = edge_list(pool.links)
    devices, weights = pool.devices, pool.weights
    totals = np.bincount(devices, weights)
    cut = shares * weights[rows] * (labels[rows] != labels[columns])
    within = 1 - np.bincount(devices[rows], cut, len(totals)) / totals
    by_chance = squared_lengths((members(devices) * weights) @ members(labels).T) / totals**2
    return float(np.mean((within - by_chance) * ~pool.single_class))


def _scatter(projection: Projection, candidate: Candidate) -> float:
    """Of the pieces about their clusters, for each degree of freedom that is left."""
    pool, labels, points = projection.pool, candidate.labels, projection.points
    free = len(labels) - labels.max() - 1
    if candidate.shifts is not None:
        points, free = points - candidate.shifts[pool.devices], free - pool.devices[-1]
    squares = squared_lengths(points - cluster_means(points, labels, pool.weights)[labels])
    return float(np.average(squares, weights=pool.weights) / max(free / len(labels), 0.05)) + 1e-9


def _candidates(
    projection: Projection, count: int, corrected: list[bool], seed: int
) -> Iterator[Candidate]:
    guesses: list[tuple[Array, Array | None]] = []
    fitter = MixtureFitter(projection) if projection.pool.scaling else None
    for correct in corrected:
        first = device_means(projection) if correct else None
        by_graph = _by_graph(projection, count, first, seed)
        # Neighbours part wherever a category changes, whether or not a class does.
        if not len(projection.levels):
            yield by_graph
        if fitter:
            guesses.append((by_graph.labels, by_graph.shifts))
            mixture = fitter.fit(count, first, guesses, np.random.default_rng(seed))
            guesses = [(mixture.labels, mixture.shifts)]
            yield _by_mixture(mixture, correct)


def _by_graph(projection: Projection, count: int, shifts: Array | None, seed: int) -> Candidate:
    graph = MeanGraph(projection, count, shifts, seed)
    labels = graph.labels(count)
    for _ in range(0 if shifts is None else projection.pool.tuning.refits):
        shifts = fitted_shifts(projection, labels)
        graph = MeanGraph(projection, count, shifts, seed)
        labels = graph.labels(count)
    return Candidate(labels, partial(graph.scorer, labels), shifts, graph=lambda: graph.graph)


def _by_gaps(projection: Projection, count: int, best: Candidate, seed: int) -> Candidate | None:
    """The clusters that wide gaps leave, if several devices have each, and `best` will not do.

    Modularity would rather halve a large class than set a rare one apart.
    """
    pool = projection.pool
    if not 1 < count < len(pool.devices) <= _MOST_LINKED:
        return None
    graph = MeanGraph(projection, count, best.shifts, seed)
    tree = AverageLinkage(graph.whitened, np.random.default_rng(seed))
    labels = tree.cut(count)
    holders = np.count_nonzero((members(labels) @ members(pool.devices).T).toarray(), axis=1)
    majorities = (members(best.labels) @ members(labels).T).toarray().argmax(axis=1)
    if tree.gap(count) < pool.tuning.wide_gap or holders.min() < 2:
        return None
    if len(set(majorities)) == count and (best.shares is not None or not pool.scaling):
        return None
    if pool.scaling:  # a class around the centre has no direction for a graph's scorer to go by
        mixture = MixtureFitter(projection).refine(labels, best.shifts)
        return _by_mixture(mixture, best.shifts is not None)
    return Candidate(labels, partial(graph.scorer, labels), best.shifts, graph=lambda: graph.graph)


def _by_mixture(mixture: Mixture, corrected: bool) -> Candidate:
    used, labels = np.unique_inverse(mixture.labels)
    scorer = {name: getattr(mixture, name)[used] for name in ("curvatures", "slopes", "constants")}
    shifts = mixture.shifts if corrected else None
    return Candidate(labels, scorer.copy, shifts, mixture.shares[:, used])


def _spans_or(by_means: Callable[[], Candidate], pool: Pool, count: int, seed: int) -> Candidate:
    """Two-sided pieces may be subspaces, or only centred. Real subspaces cut far more cleanly."""

    def cut(candidate: Candidate) -> float:
        assert candidate.graph
        return 1 - float(share_within(candidate.graph(), candidate.labels).mean())

    graph = SpanGraph(pool, seed)
    labels = graph.labels(count)
    spans = Candidate(labels, partial(graph.scorer, labels), graph=lambda: graph.graph)
    # Two classes under a shift look like one plane on each device, which no other device shares.
    apart = share_within(graph.graph, pool.devices).mean() > _APART
    if cut(spans) < pool.tuning.clean_cut and not apart:
        return spans
    means = by_means()
    if apart and means.shifts is not None:
        return means
    return spans if cut(spans) < 2 / 3 * cut(means) + pool.tuning.clean_cut else means

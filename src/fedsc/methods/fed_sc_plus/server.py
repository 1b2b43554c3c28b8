"""On the server: choose whose pieces make the clusters, find them, and answer each device."""

import numpy as np

from fedsc.errors import InputError, progress, warn_count
from fedsc.federation.messages import Reply, ServerState, Upload
from fedsc.federation.pieces import MOST_COMPARED
from fedsc.methods.fed_sc_plus.chance import against_chance, crossing
from fedsc.methods.fed_sc_plus.clusters import MOST_CANDIDATES, estimate_counts, find_clusters
from fedsc.methods.fed_sc_plus.means import Means
from fedsc.methods.fed_sc_plus.odd_devices import Oddity, oddities
from fedsc.methods.fed_sc_plus.pool import Pool
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.numerics.cluster_count import support
from fedsc.numerics.graphs import graph_arrays
from fedsc.numerics.points import UNASSIGNED, Array

_FEW_PIECES = 1000  # up to here the evidence for L is cheap enough to give unasked
_ALIKE = 0.12  # of a class's scatter and that of the other devices


def combine(
    uploads: list[Upload], settings: FedSCPlusSettings, rng: np.random.Generator
) -> tuple[list[Reply], ServerState]:
    counts = np.array([len(upload["sizes"]) for upload in uploads])
    estimate = settings.n_clusters == "auto"
    n_clusters = 1 if estimate else settings.required_clusters()
    if counts.sum() < n_clusters:
        raise _too_few_pieces(counts, settings)
    seed = int(rng.integers(2**63))  # one for all, so that `auto` equals naming the L it finds
    heard, pool, odd = _usual_devices(uploads, _sample(counts, rng), n_clusters, settings, seed)

    favourites, most = np.ones(0, int), 0
    if estimate or counts.sum() <= _FEW_PIECES:
        progress("weighing the number of clusters")
        favourites, most = estimate_counts(pool, settings.batch, seed)
    if estimate:
        n_clusters = int(np.median(favourites))
        warn_count(
            n_clusters * (n_clusters == MOST_CANDIDATES),
            "clusters are the most that auto considers; give n_clusters if there may be more",
        )
    progress("clustering the groups")
    found = find_clusters(pool, n_clusters, settings.batch, seed)
    geometry = found.comparison.geometry
    prototypes = geometry.prototypes(found.labels)
    strength = against_chance([uploads[device] for device in heard], pool, found.labels)

    own_labels = np.split(found.labels, np.cumsum(counts[heard])[:-1])
    places = dict(zip(heard.tolist(), range(len(heard)), strict=True))
    replies = []
    for device, upload in enumerate(uploads):
        if (place := places.get(device)) is None:
            fields = prototypes.answer(upload, shifted=odd[device] == Oddity.CENTRED)
        else:
            fields = {"labels": own_labels[place], **prototypes.reply(place)}
        reply = Reply(fields if settings.reply == "prototypes" else {})
        reply["labels"] = fields["labels"].astype(np.int32)
        replies.append(reply if strength and not odd[device] else reply.distrusted())

    in_pool = np.repeat(np.isin(np.arange(len(uploads)), heard), counts)
    candidates = np.arange(1, most + 1)
    state = ServerState(
        labels=np.concatenate([reply["labels"] for reply in replies]).astype(np.int64),
        nodes=np.where(in_pool, np.cumsum(in_pool) - 1, UNASSIGNED),
        candidates=candidates,
        evidence=support(candidates, favourites) if most else np.empty(0),
        favourites=favourites,
        odd=odd,
        strength=np.array([strength], np.uint8),
        crossing=np.array([crossing(pool, found.labels)]),
        cut=np.array([found.cut]),
        **graph_arrays(found.comparison.graph),
    )
    if isinstance(geometry, Means):
        state["batch_corrected"] = np.array([geometry.batches.corrected])
        state["batch_evidence"] = geometry.batches.evidence
        state["batch_reach"] = np.array([geometry.reach(found.labels)])
    return replies, state


def _too_few_pieces(counts: Array, settings: FedSCPlusSettings) -> InputError:
    cause = (
        f"a piece needs {settings.min_cluster_size} distinct points, or donors, so lower "
        "n_clusters or min_cluster_size"
        if settings.epsilon is None
        else "under noise a piece needs many points, so lower n_clusters, raise epsilon"
    )
    return InputError(
        f"the {len(counts)} device(s) sent {counts.sum()} piece(s), fewer than n_clusters="
        f"{settings.n_clusters}; {cause}, or add data"
    )


def _sample(counts: Array, rng: np.random.Generator) -> Array:
    """All devices that sent a piece, or a random few if they sent too many to compare."""
    order = rng.permutation(np.flatnonzero(counts))
    before = np.cumsum(counts[order]) - counts[order]
    return np.sort(order[before < MOST_COMPARED])


def _usual_devices(
    uploads: list[Upload], heard: Array, n_clusters: int, settings: FedSCPlusSettings, seed: int
) -> tuple[Array, Pool, Array]:
    """Those of `heard` that make the clusters, their pool, and each upload's `Oddity`."""

    private = settings.epsilon is not None

    def pool_of(devices: Array) -> Pool:
        return Pool.of([uploads[device] for device in devices], settings.kind, private)

    pool, odd = pool_of(heard), np.zeros(len(uploads), np.uint8)
    if not private:  # noise hides how the records scatter
        odd[heard] = oddities([uploads[d] for d in heard], pool, settings.min_cluster_size)
    usual = heard[odd[heard] == 0]
    if not odd.any() or np.isin(pool.devices, np.flatnonzero(odd[heard] == 0)).sum() < n_clusters:
        return heard, pool, odd
    if Oddity.FEATURELESS in odd:
        # If the others have fewer clusters than are asked for, it may hold a missing one.
        favourites = estimate_counts(pool_of(usual), settings.batch, seed)[0]
        if settings.n_clusters == "auto" or np.median(favourites) < n_clusters:
            alike = np.abs(pool.scatter / np.median(pool.scatter) - 1) < _ALIKE
            own_class = (odd[heard] == Oddity.FEATURELESS) & (alike | (np.ptp(favourites) == 0))
            odd[heard[own_class]] = Oddity.NONE
            usual = heard[odd[heard] == 0]
    return usual, pool_of(usual), odd

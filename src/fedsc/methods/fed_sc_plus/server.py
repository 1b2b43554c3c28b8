"""On the server: choose whose pieces make the clusters, find them, and answer each device."""

import numpy as np

from fedsc.errors import InputError, progress, warn_count
from fedsc.federation.messages import Reply, ServerState, Upload
from fedsc.federation.pieces import MOST_COMPARED
from fedsc.methods.fed_sc_plus.candidates import Choice, choose
from fedsc.methods.fed_sc_plus.counting import MOST_CANDIDATES, Evidence, weigh_counts
from fedsc.methods.fed_sc_plus.model import FEWEST_SHIFTED, PREFIX, describe_clusters, fitted_shift
from fedsc.methods.fed_sc_plus.pool import Pool, scaled_means
from fedsc.methods.fed_sc_plus.private import mean_noise
from fedsc.methods.fed_sc_plus.scoring import Arrays, Scaled, cluster_scores, explained
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.tuning import Tuning
from fedsc.methods.fed_sc_plus.uploads import first_rows, piece_means
from fedsc.numerics.graphs import graph_arrays
from fedsc.numerics.points import UNASSIGNED, Array
from fedsc.numerics.standardising import Standardised
from fedsc.verdict.gaps import beyond_chance
from fedsc.verdict.odd_sites import Oddity, oddities
from fedsc.verdict.pieces import Pieces

_PLAUSIBLE = 0.8  # of the best count's support


def combine(
    uploads: list[Upload], settings: FedSCPlusSettings, rng: np.random.Generator, tuning: Tuning
) -> tuple[list[Reply], ServerState]:
    counts = np.array([len(upload["sizes"]) for upload in uploads])
    estimate = settings.n_clusters == "auto"
    n_clusters = 1 if estimate else settings.required_clusters()
    if counts.sum() < n_clusters:
        raise _too_few_pieces(counts, settings)
    seed = int(rng.integers(2**63))  # one for all, so that `auto` equals naming the L it finds
    pooled, odd = _sample(counts, rng), np.zeros(len(uploads), np.uint8)
    pieces = Pieces.of([uploads[device] for device in pooled], piece_means, settings)
    odd[pooled] = oddities(pieces)
    if odd.any() and counts[usual := pooled[odd[pooled] == 0]].sum() >= n_clusters:
        pooled, pieces = usual, Pieces.of([uploads[d] for d in usual], piece_means, settings)
    pool = Pool.of([uploads[device] for device in pooled], settings, tuning)

    evidence = Evidence(np.empty(0, int), np.empty(0))
    if estimate or counts.sum() <= tuning.few_pieces:
        progress("weighing the number of clusters")
        evidence = weigh_counts(pool, seed)
    if estimate:
        n_clusters = evidence.best
        warn_count(
            n_clusters * (n_clusters == MOST_CANDIDATES),
            "clusters are the most that auto considers; give n_clusters if there may be more",
        )
    progress("clustering the pieces")
    choice = choose(pool, n_clusters, seed)
    winner = choice.winner
    scorer = (
        pool.scaling | winner.scorer() | ({"axes": choice.projection.axes} if pool.scaling else {})
    )
    model = describe_clusters(choice, scorer)
    trusted = beyond_chance(pieces, winner.labels)

    own = dict(zip(pooled.tolist(), _own_fields(choice), strict=True))
    replies = []
    for device, upload in enumerate(uploads):
        fields = own.get(device) or _outsider_fields(upload, model, pool, odd[device])
        reply = Reply(scorer | fields if settings.reply == "prototypes" else {})
        reply["labels"] = fields["labels"].astype(np.int32)
        replies.append(reply if trusted and not odd[device] else reply.distrusted())

    state = ServerState(
        labels=np.concatenate([reply["labels"] for reply in replies]).astype(np.int64),
        candidates=evidence.counts,
        evidence=evidence.support,
        estimates=evidence.counts[evidence.support > _PLAUSIBLE],
        odd=odd,
        mixture=np.array([winner.shares is not None]),
        batch_corrected=np.array([winner.shifts is not None]),
        batch_evidence=np.array(choice.agreement[:2]),
    )
    if winner.graph:
        in_pool = np.repeat(np.isin(np.arange(len(uploads)), pooled), counts)
        state["nodes"] = np.where(in_pool, np.cumsum(in_pool) - 1, UNASSIGNED)
        state |= graph_arrays(winner.graph())
    if settings.epsilon is not None:
        state["mean_noise"] = np.concatenate([mean_noise(upload, settings) for upload in uploads])
    if settings.reply == "prototypes":
        state |= {PREFIX + name: array for name, array in model.items()}
    return replies, state


def _own_fields(choice: Choice) -> list[dict[str, Array]]:
    """What differs between the replies to the pool's devices."""
    winner, devices = choice.winner, choice.projection.pool.devices
    own = [{"labels": part} for part in np.split(winner.labels, first_rows(devices)[1:])]
    for device, fields in enumerate(own):
        if winner.shifts is not None:
            fields["shift"] = (choice.projection.axes @ winner.shifts[device]).astype(np.float32)
        if winner.shares is not None:
            fields["shares"] = winner.shares[device]
    return own


def _outsider_fields(upload: Upload, model: Arrays, pool: Pool, oddity: int) -> dict[str, Array]:
    """For a device that is silent, odd or beyond the sample. Its pieces stand for its records."""
    fields = {"shares": model["shares"]} if "slopes" in model else {}
    if not len(upload["sizes"]):
        return fields | {"labels": np.empty(0)}
    rows = upload["vectors"] if "owners" in model else scaled_means(upload, pool.scaling)
    seen = np.ceil(upload.get("seen", np.ones((1, rows.shape[1]))))
    pieces = Scaled(Standardised(rows, np.zeros(rows.shape[1])), seen)
    if "owners" in model:
        squares = np.add.reduceat(explained(pieces, model), first_rows(upload["owners"]), axis=0)
        return {"labels": squares.argmax(axis=1)}
    shifted = "shiftable" in model or oddity == Oddity.CENTRED
    if shifted and upload["sizes"].sum() >= FEWEST_SHIFTED:
        fields["shift"] = fitted_shift(pieces, {**model, "shiftable": pool.numbers})
        pieces = pieces.less(fields["shift"])
    return fields | {"labels": cluster_scores(pieces, model).argmax(axis=1)}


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

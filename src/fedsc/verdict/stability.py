"""How far the clusters repeat when the round is run again."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fedsc.errors import InputError
from fedsc.evaluation.scores import adjusted_rand_index, contingency
from fedsc.federation.messages import ServerState, Upload
from fedsc.federation.round import Round
from fedsc.federation.seeds import stream
from fedsc.numerics.points import Array
from fedsc.numerics.threads import use_threads

_REPEATS = 4


@dataclass(frozen=True)
class Stability:
    agreements: list[float]  # ARI with each other run, in percent
    by_cluster: dict[int, float]  # mean Jaccard index with its best match, in percent
    whole_round: bool  # or the server's step on perturbed uploads


def stability(
    labels: Array, again: Callable[[int], Array], seed: int, whole_round: bool
) -> Stability | None:
    """How well `labels` agree with those that `again` gives for the next few seeds."""
    agreements, overlaps = [], []
    for other_seed in range(seed + 1, seed + 1 + _REPEATS):
        with suppress(InputError):  # another seed may leave fewer pieces than clusters
            other = again(other_seed)
            table = contingency(labels, other)
            union = table.sum(axis=0) + table.sum(axis=1, keepdims=True) - table
            overlaps.append((table / union).max(axis=1))
            agreements.append(adjusted_rand_index(labels, other))
    if not agreements:
        return None
    means = 100 * np.mean(overlaps, axis=0)
    by_cluster = dict(zip(np.unique(labels).tolist(), means.tolist(), strict=True))
    return Stability(agreements, by_cluster, whole_round)


def repeated(round_: Round, seed: int) -> Round:
    """With another seed. A repeat that would correct for batches is compared, and not stopped."""
    settings = round_.settings
    if getattr(settings, "batch", "off") is None:
        settings = settings.model_copy(update={"batch": "auto"})
    return Round(round_.method, settings, seed)


def server_stability(
    round_: Round, uploads: Mapping[str, Upload], state: ServerState
) -> Stability | None:
    """The server cannot ask the sites again, so it perturbs what they sent."""
    names = sorted(uploads)
    counts = [len(uploads[name].get("sizes", uploads[name]["vectors"])) for name in names]
    noises = np.split(state.get("mean_noise", np.zeros(sum(counts))), np.cumsum(counts)[:-1])

    def again(seed: int) -> Array:
        others = {
            name: _perturbed(uploads[name], noise, stream(seed, "perturb", name))
            for name, noise in zip(names, noises, strict=True)
        }
        with use_threads(1):
            return repeated(round_, seed).combine(others)[1]["labels"]

    return stability(state["labels"], again, round_.seed, whole_round=False)


def _perturbed(upload: Upload, noise: Array, rng: np.random.Generator) -> Upload:
    """As if its pieces had been cut elsewhere, from other records, and had got fresh `noise`."""
    if not len(upload.get("sizes", ())):
        return upload
    vectors, owners, sizes = upload["vectors"], upload["owners"], upload["sizes"]
    if "centre" in upload:  # each feature has a variance of 1
        variances = 1 - np.average(vectors**2, axis=0, weights=sizes)
    else:  # each record has a length of 1
        left = 1 - np.bincount(owners, np.sum(vectors**2, axis=1))
        variances = left[owners, None] / vectors.shape[1]
    errors = np.sqrt(np.maximum(variances, 0) / sizes[owners, None] + noise[owners, None] ** 2)
    if not upload["two_sided"][0]:
        # A piece trades records with one that it is tied to, the likelier the more it is.
        shares = np.cumsum(upload["links"] / 255, axis=1)
        partners = np.sum(shares < rng.random((len(sizes), 1)), axis=1)
        partners = np.where(partners < len(sizes), partners, owners)
        vectors = vectors + rng.uniform(0, 0.5, (len(sizes), 1)) * (vectors[partners] - vectors)
    vectors = vectors + errors * rng.standard_normal(vectors.shape)
    return Upload(upload, vectors=vectors.astype(np.float32))

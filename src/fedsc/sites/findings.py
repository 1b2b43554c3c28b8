"""What can be said about a clustering without true labels, mostly from the uploads alone."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.special import entr

from fedsc.errors import FedSCWarning, InputError
from fedsc.evaluation.scores import adjusted_rand_index, contingency
from fedsc.federation.messages import ServerState, Upload
from fedsc.federation.round import Round
from fedsc.numerics.points import Array, unit_rows
from fedsc.numerics.subspaces import principal_axes
from fedsc.numerics.threads import use_threads
from fedsc.readers.names import counted
from fedsc.reporting.study_page import Findings, Stability, write_study_page
from fedsc.sites.study import Study

REPORT = "report.html"
_REPEATS = 4
_FEATURES_SHOWN = 8
_FOLLOWS_SITES = 0.8


def report(
    out: Path,
    study: Study,
    round_: Round,
    uploads: Mapping[str, Upload],
    state: ServerState,
    steadiness: Stability | None,
    labels: Mapping[str, Array] | None = None,
) -> None:
    """`labels` has each site's final labels, which only `fedsc cluster` knows."""
    sites, clusters = sorted(uploads), state["labels"]
    ordered = [uploads[site] for site in sites]
    leading = [_leading_vectors(upload) for upload in ordered]
    origins = np.repeat(np.arange(len(sites)), list(map(len, leading)))
    weights = np.concatenate([u.get("sizes", np.ones(len(u["vectors"]), int)) for u in ordered])
    count = int(clusters.max()) + 1
    if labels is None:
        unit = "records or donors" if "sizes" in ordered[0] else "uploaded groups"
        sizes = np.zeros((count, len(sites)), int)
        np.add.at(sizes, (clusters[clusters >= 0], origins[clusters >= 0]), weights[clusters >= 0])
    else:
        unit = "records"
        sizes = np.column_stack(
            [np.bincount(labels[s] + 1, minlength=count + 1)[1:] for s in sites]
        )

    vectors = unit_rows(np.vstack(leading))
    two_sided = np.mean([u["two_sided"][0] if "two_sided" in u else 0 for u in ordered]) > 0.5
    if two_sided or study.method == "fed-sc":  # the sign of such a vector is arbitrary
        vectors = np.abs(vectors)
    overlap = site_overlap(sizes)
    findings = Findings(
        facts={
            "method": study.method,
            "preprocessing": study.preprocess,
            "features": f"{len(study.features):,}",
            "smallest group": str(study.floor),
            "seed": str(study.seed),
            "study": study.fingerprint[:12],
        },
        sites=sites,
        sizes=sizes,
        unit=unit,
        final_sizes=labels is not None,
        places=_places(vectors),
        piece_clusters=clusters,
        piece_sites=origins,
        features=[
            [study.features[f] for f in distinctive_features(vectors, weights, clusters == cluster)]
            for cluster in range(count)
        ],
        stability=steadiness,
        estimated=round_.settings.n_clusters == "auto",
        evidence=(state["candidates"], state["evidence"]) if "evidence" in state else None,
        site_overlap=overlap,
        follows_sites=overlap > _FOLLOWS_SITES,
    )
    write_study_page(out / REPORT, findings)
    print(f"Wrote {out / REPORT}: {counted(count, 'cluster')}{' (estimated)' * findings.estimated}")
    if findings.follows_sites:
        warnings.warn(
            f"the clusters mostly follow the sites (overlap {overlap:.0%}); unless the sites "
            "really hold different kinds of record, look for differences in units or processing",
            FedSCWarning,
            stacklevel=2,
        )


def _leading_vectors(upload: Upload) -> Array:
    """One for each piece."""
    if "owners" not in upload:
        return upload["vectors"]
    return upload["vectors"][np.unique(upload["owners"], return_index=True)[1]]


def _places(vectors: Array) -> Array:
    centred = vectors - vectors.mean(axis=0)
    with use_threads(1):
        places = centred @ principal_axes(centred, 2)[1].T
    return np.pad(places, ((0, 0), (0, 2 - places.shape[1])))


def distinctive_features(vectors: Array, weights: Array, inside: Array) -> list[int]:
    """Those that are higher inside than outside, by the most."""
    if inside.all() or not inside.any():
        return []
    own, rest = (weights * side / weights[side].sum() for side in (inside, ~inside))
    excess = (own - rest) @ vectors
    return [int(f) for f in np.argsort(-excess, kind="stable")[:_FEATURES_SHOWN] if excess[f] > 0]


def site_overlap(sizes: Array) -> float:
    """Mutual information over the smaller entropy: 1 if clusters split or join whole sites."""
    margins = _entropy(sizes.sum(axis=0)), _entropy(sizes.sum(axis=1))
    if not min(margins) > 0:
        return 0.0
    return float(np.clip((sum(margins) - _entropy(sizes.ravel())) / min(margins), 0, 1))


def _entropy(counts: Array) -> float:
    return float(entr(counts / max(counts.sum(), 1)).sum())


def server_stability(
    round_: Round, uploads: Mapping[str, Upload], state: ServerState
) -> Stability | None:
    def again(seed: int) -> Array:
        with use_threads(1):
            return Round(round_.method, round_.settings, seed).combine(uploads)[1]["labels"]

    return stability(state["labels"], again, round_.seed, whole_round=False)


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

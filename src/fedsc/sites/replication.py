"""Whether a study's clusters replicate at a site that took no part."""

from collections.abc import Mapping

import numpy as np

from fedsc.errors import Notes
from fedsc.methods.fed_sc_plus.model import Applied, apply_model
from fedsc.numerics.points import Array, Points, dense
from fedsc.numerics.standardising import reciprocal
from fedsc.sites.study import Study

_FEWEST = 30  # records, for a judgement
_LOOSE, _FAR = 1.25, 1.5  # times the study's distance of a record from its cluster
_CLOSER = 0.98  # than shuffled records, as structure requires
_SCARCE = 0.1  # of a cluster's share in the study
_MOST_VALUES = 5_000_000  # to shuffle


def statement(
    points: Points, study: Study, model: Mapping[str, Array], found: Applied
) -> list[str]:
    expected = (
        model["sizes"] / max(model["sizes"].sum(), 1) if "sizes" in model else model["shares"]
    )
    counts = np.bincount(found.labels[found.labels >= 0], minlength=len(expected))
    shares = counts / max(counts.sum(), 1)
    lines = ["cluster  records  share here  in the study" + " (about)" * ("sizes" not in model)]
    for cluster, count in enumerate(counts):
        lines.append(f"{cluster:7}  {count:7,}  {shares[cluster]:10.0%}  {expected[cluster]:12.0%}")
    if counts.sum() < _FEWEST:
        return [*lines, "", f"Replication: not judged, which needs {_FEWEST} records or more."]
    own = max(float(model["fit"][0]), 1e-12)
    ratio, gain = found.fit / own, _against_chance(points, study, model)
    lines.append(
        f"\nThe records lie {ratio:.2f} times as far from their clusters as the study's did; with "
        f"each column shuffled, {ratio / gain:.2f} times."
    )
    doubts = ["the records fit them more loosely than the study's"] * (ratio > _LOOSE)
    if scarce := np.flatnonzero(shares < _SCARCE * expected).tolist():
        doubts.append(f"these are all but absent: {', '.join(map(str, scarce))}")
    if ratio > _FAR:
        word = "no. The records fit far worse; check their units, or they are of other kinds."
    elif gain > _CLOSER:
        word = "no. The records fit the clusters hardly better than shuffled ones."
    elif doubts:
        word = f"in part. The clusters show here, but {' and '.join(doubts)}."
    else:
        word = "yes. Every cluster is found here, and the records fit about as well."
    return [*lines, f"Replication: {word}"]


def _against_chance(points: Points, study: Study, model: Mapping[str, Array]) -> float:
    """The records' distance from their clusters, over that of the same values dealt at random."""
    sample = dense(points[:: 1 + points.shape[0] * points.shape[1] // _MOST_VALUES])
    if study.kind == "counts":  # or shuffling would even out the records' depths too
        sample = sample * reciprocal(sample.sum(axis=1, dtype=float))[:, None]
    shuffled, rng = np.empty_like(sample), np.random.default_rng(0)
    for _, span in study.columns.spans():
        shuffled[:, span] = sample[rng.permutation(len(sample)), span]
    with Notes().collect():  # the records' own warnings have been given
        real, chance = (apply_model(each, model).fit for each in (sample, shuffled))
    return max(real, 1e-12) / max(chance, 1e-12)

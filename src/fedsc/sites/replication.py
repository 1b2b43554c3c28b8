"""What `predict` says of how the study's clusters fare at a site that took no part."""

from collections.abc import Mapping

import numpy as np

from fedsc.methods.fed_sc_plus.model import Applied
from fedsc.numerics.points import Array, Points, dense
from fedsc.numerics.standardising import few_valued
from fedsc.sites.study import Study
from fedsc.verdict.replication import FEWEST, Replication


def statement(
    points: Points, study: Study, model: Mapping[str, Array], applied: Applied, verdict: str
) -> list[str]:
    """The lines to print, of which the last has the answer. `verdict` is the study's own."""
    is_exact = "sizes" in model
    expected = model["sizes"] / max(model["sizes"].sum(), 1) if is_exact else model["shares"]
    counts = np.bincount(applied.labels[applied.labels >= 0], minlength=len(expected))
    shares = counts / max(counts.sum(), 1)
    lines = ["cluster  records  share here  in the study" + ("" if is_exact else " (about)")]
    for cluster, count in enumerate(counts):
        lines.append(f"{cluster:7}  {count:7,}  {shares[cluster]:10.0%}  {expected[cluster]:12.0%}")
    lines.append("")
    if counts.sum() < FEWEST:
        return [*lines, f"Replication: not judged, which needs {FEWEST} labelled records or more."]
    found = Replication.of(points, applied, model, expected, _categories(points, study))
    lines.append(
        f"The records lie {found.distance:.2f} times as far from their clusters as the study's "
        f"did. {found.misfits:,} of {counts.sum():,} fit no cluster, and have the nearest one's "
        "label."
    )
    if verdict == "weak":
        lines.append("The study's own verdict was weak, and a good fit does not remove its doubts.")
    word, reason = found.answer(study_had_gaps=verdict == "clear")
    return [*lines, f"Replication: {word}. {reason}"]


def _categories(points: Points, study: Study) -> Array:
    """For each feature, the first column of its category or grade, or -1 for a number."""
    found = np.full(points.shape[1], -1)
    if study.is_table:
        graded = few_valued(dense(points))
        for _, span in study.columns.spans():
            found[span] = span.start if graded[span].all() else -1
    return found

"""The page on a study's clusters, for readers who have no true labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator

from fedsc.numerics.points import Array
from fedsc.reporting.figure_style import (
    COLOURS,
    MARKERS,
    MUTED,
    figure_style,
    new_figure,
    shorten,
    to_png,
)
from fedsc.reporting.page import write_page

_MOST_IN_LEGEND = 24


@dataclass(frozen=True)
class Stability:
    agreements: list[float]  # ARI with each other seed, in percent
    by_cluster: dict[int, float]  # mean Jaccard index with its best match, in percent
    whole_round: bool  # or only the server's step


@dataclass(frozen=True)
class Findings:
    facts: dict[str, str]
    sites: list[str]
    sizes: Array  # (clusters, sites)
    unit: str  # of the sizes
    final_sizes: bool  # or those of the uploaded pieces
    places: Array  # (pieces, 2)
    piece_clusters: Array
    piece_sites: Array
    features: list[list[str]]  # of each cluster
    stability: Stability | None
    estimated: bool  # whether the number of clusters was
    evidence: tuple[Array, Array] | None  # candidates for that number, and their scores
    site_overlap: float
    follows_sites: bool


def write_study_page(path: Path, findings: Findings) -> None:
    count, places = len(findings.sizes), findings.places
    evidence, best = None, []
    with figure_style():
        by_cluster = _scatter(places, findings.piece_clusters, list(map(str, range(count))))
        by_site = _scatter(places, findings.piece_sites, findings.sites)
        if findings.evidence is not None and len(findings.evidence[0]) > 1:
            candidates, scores = findings.evidence
            evidence = _evidence(candidates, scores, count)
            best = candidates[np.argsort(-scores, kind="stable")[:3]].tolist()
    pictures = {"cluster": by_cluster, "site": by_site}
    write_page(path, "study.html", found=findings, pictures=pictures, evidence=evidence, best=best)


def _scatter(places: Array, groups: Array, names: list[str]) -> bytes:
    figure = new_figure(5.4, 3.8)
    axes = figure.add_subplot(xticks=[], yticks=[], xlabel="first axis", ylabel="second axis")
    marks = [
        axes.scatter(
            places[groups == group, 0],
            places[groups == group, 1],
            s=26 if len(places) < 500 else 9,
            color=COLOURS[group % len(COLOURS)],
            marker=MARKERS[group % len(MARKERS)],
            linewidths=0,
            alpha=0.85,
        )
        for group in range(len(names))
    ]
    if len(names) <= _MOST_IN_LEGEND:
        labels = [shorten(name, 20) for name in names]
        figure.legend(marks, labels, loc="outside right upper", ncols=1 + (len(names) > 16))
    return to_png(figure)


def _evidence(candidates: Array, scores: Array, chosen: int) -> bytes:
    figure = new_figure(6.4, 2.4)
    axes = figure.add_subplot(xlabel="number of clusters", ylabel="evidence")
    axes.bar(candidates, scores, color=np.where(candidates == chosen, COLOURS[1], MUTED))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return to_png(figure)

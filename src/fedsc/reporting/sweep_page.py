"""The report of a run: figures and a table for each experiment."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from fedsc import atomic
from fedsc.reporting.metrics import LABELS, metric_label
from fedsc.reporting.page import write_page
from fedsc.reporting.pictures import Picture, choose_pictures
from fedsc.reporting.results import (
    HEADLINE_METRICS,
    Condition,
    Experiment,
    axis_labels,
    axis_levels,
    level_label,
    pool_seeds,
)
from fedsc.reporting.sweep_figures import draw

_DIGEST_LENGTH = 8
_OUR_FIGURES = f"*-{'[0-9a-f]' * _DIGEST_LENGTH}.png"


@dataclass(frozen=True)
class Drawing:
    file_name: str
    png: bytes
    title: str
    caption: str


@dataclass(frozen=True)
class Section:
    """What the template shows of one experiment."""

    experiment: Experiment
    conditions: list[Condition]
    statuses: Counter[str]
    axes: dict[str, str]
    main_metrics: list[str]
    other_metrics: list[str]
    drawings: list[Drawing]


def write_report(experiments: list[Experiment], folder: Path) -> dict[str, list[Path]]:
    """Write `report.html` and `figures/*.png`, and return each experiment's figure files.

    Figures of earlier reports are removed; other files in `figures/` stay.
    """
    methods = list(dict.fromkeys(row["method"] for each in experiments for row in each.rows))
    sections = [_section(experiment, methods) for experiment in experiments]
    files: dict[str, list[Path]] = {experiment.name: [] for experiment in experiments}
    for section in sections:
        for drawing in section.drawings:
            path = folder / "figures" / drawing.file_name
            atomic.write_bytes(path, drawing.png, durable=False)
            files[section.experiment.name].append(path)
    write_page(
        folder / "report.html",
        "sweep.html",
        sections=sections,
        metric_label=metric_label,
        level_label=level_label,
    )
    for stale in set((folder / "figures").glob(_OUR_FIGURES)).difference(*files.values()):
        stale.unlink(missing_ok=True)
    return files


def _section(experiment: Experiment, methods: list[str]) -> Section:
    conditions = pool_seeds(experiment)
    measured = dict.fromkeys(metric for each in conditions for metric in each.values)
    published = [
        metric
        for metric in [*LABELS, *measured]
        if any(metric in each.published for each in conditions)
    ]
    asked = [metric for metric in [*experiment.metrics, *HEADLINE_METRICS] if metric in measured]
    known = dict.fromkeys([*LABELS, *measured])
    main = [metric for metric in known if metric in asked or metric in published]
    return Section(
        experiment,
        conditions,
        statuses=Counter(row["status"] for row in experiment.rows),
        axes=axis_labels(axis_levels(conditions)),
        main_metrics=main,
        other_metrics=[metric for metric in known if metric in measured and metric not in main],
        drawings=_drawings(experiment, conditions, methods),
    )


def _drawings(
    experiment: Experiment, conditions: list[Condition], methods: list[str]
) -> list[Drawing]:
    drawings = []
    for index, picture in enumerate(choose_pictures(conditions)):
        measured = {metric for each in picture.conditions for metric in each.values}
        metrics = [metric for metric in dict.fromkeys(experiment.metrics) if metric in measured]
        if not metrics and "time_sequential" in measured:  # unlabelled data has no scores
            metrics = ["time_sequential"]
        drawings += [
            Drawing(
                _file_name(experiment.name, metric, index),
                draw(picture, metric, methods),
                metric_label(metric),
                _caption(picture, metric),
            )
            for metric in metrics
        ]
    return drawings


def _caption(picture: Picture, metric: str) -> str:
    conditions = picture.conditions
    if any(each.deviation(metric) is not None for each in conditions):
        parts = [
            {
                "bars": "Mean ± sd; a dot for each seed.",
                "lines": "Mean over seeds; bands are ± sd.",
                "heat maps": "Mean over seeds.",
            }[picture.kind]
        ]
    else:
        parts = ["One seed."]
    if picture.kind == "lines":
        if any(not picture.axes.keys() <= each.setting.keys() for each in conditions):
            parts.append("Dashed: not swept over this axis.")
        if any(metric not in each.values for each in conditions):
            parts.append("Missing points have no result; see the table.")
    if picture.panels_left_out:
        total = len(picture.panels) + picture.panels_left_out
        parts.append(f"Shows {len(picture.panels)} of {total} combinations; the table has all.")
    return " ".join(parts)


def _file_name(experiment: str, metric: str, picture: int) -> str:
    """The digest keeps apart names that differ only in case or in unsafe characters."""
    readable = [re.sub(r"\W+", "-", part, flags=re.ASCII)[:60] for part in (experiment, metric)]
    digest = hashlib.sha256(ascii((experiment, metric, picture)).encode()).hexdigest()
    return f"{'-'.join(readable).strip('-') or 'figure'}-{digest[:_DIGEST_LENGTH]}.png"

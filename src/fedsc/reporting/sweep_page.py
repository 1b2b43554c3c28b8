"""The report of a run: figures and a table for each experiment."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from fedsc import atomic
from fedsc.csv_files import write_records
from fedsc.evaluation.names import SCORES
from fedsc.reporting.comparisons import Comparison, average_ranks, compare
from fedsc.reporting.latex import HEADING, latex_overview, latex_table
from fedsc.reporting.metrics import metric_label
from fedsc.reporting.overview import Overview, overview
from fedsc.reporting.page import write_page
from fedsc.reporting.pictures import MOST_PANELS, Picture, choose_pictures
from fedsc.reporting.results import (
    AMONG_ARRIVED,
    HEADLINE_METRICS,
    Condition,
    Experiment,
    axis_labels,
    axis_levels,
    by_data,
    level_label,
    on_equal_terms,
    pool_seeds,
)
from fedsc.reporting.sweep_figures import COSTS, draw, draw_costs

_DIGEST_LENGTH = 8
_OUR_FIGURES = f"*-{'[0-9a-f]' * _DIGEST_LENGTH}.p[nd][gf]"
_COMPARED = ("acc", "nmi")
_MOST_SHOWN = 60  # comparisons of an experiment


@dataclass(frozen=True)
class Drawing:
    file_name: str
    png: bytes
    pdf: bytes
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
    comparisons: list[Comparison]


def write_report(experiments: list[Experiment], folder: Path) -> dict[str, list[Path]]:
    """Write the report and what goes into a paper, and return each experiment's PNG files.

    Figures and tables of earlier reports are removed; other files in their folders stay.
    """
    methods = list(dict.fromkeys(row["method"] for each in experiments for row in each.rows))
    sections = [_section(experiment, methods) for experiment in experiments]
    files: dict[str, list[Path]] = {experiment.name: [] for experiment in experiments}
    for section in sections:
        for drawing in section.drawings:
            path = folder / "figures" / drawing.file_name
            atomic.write_bytes(path, drawing.png, durable=False)
            atomic.write_bytes(path.with_suffix(".pdf"), drawing.pdf, durable=False)
            files[section.experiment.name].append(path)
    table = overview([(section.experiment, section.conditions) for section in sections])
    _write_tables(sections, table, folder)
    comparisons = [vars(each) for section in sections for each in section.comparisons]
    write_records(folder / "comparisons.tsv", list(Comparison.__annotations__), comparisons)
    ranks, ranked = average_ranks([section.conditions for section in sections], "acc")
    rows = [{"method": m, "mean_rank": rank, "experiments": ranked} for m, rank in ranks.items()]
    write_records(folder / "ranks.tsv", ["method", "mean_rank", "experiments"], rows)
    write_page(
        folder / "report.html",
        "sweep.html",
        sections=sections,
        overview=table,
        among_arrived=AMONG_ARRIVED,
        ranks=ranks,
        ranked=ranked,
        most_shown=_MOST_SHOWN,
        metric_label=metric_label,
        level_label=level_label,
    )
    current = {path.stem for paths in files.values() for path in paths}
    for path in (folder / "figures").glob(_OUR_FIGURES):
        if path.stem not in current:
            path.unlink(missing_ok=True)
    return files


def _write_tables(sections: list[Section], of_all: Overview, home: Path) -> None:
    """That of all experiments is named after their config, as `home` is."""
    folder, overall = home / "tables", f"summary-{home.name}"
    for path in folder.glob("*.tex"):
        if path.read_bytes().startswith(HEADING.encode()):
            path.unlink()
    if of_all.columns:
        atomic.write_text(folder / f"{overall}.tex", latex_overview(of_all))
    taken = Counter(map(str.casefold, [overall, *(each.experiment.name for each in sections)]))
    for section in sections:
        name = section.experiment.name
        if taken[name.casefold()] > 1 or not re.fullmatch(r"\w[\w .+=-]{0,99}", name):
            name = _file_name(name, "table", 0).removesuffix(".png")
        table = latex_table(
            section.experiment, section.conditions, section.axes, section.main_metrics
        )
        atomic.write_text(folder / f"{name}.tex", table)


def _section(experiment: Experiment, methods: list[str]) -> Section:
    as_scored = pool_seeds(experiment)
    conditions = on_equal_terms(as_scored)
    measured = dict.fromkeys(metric for each in conditions for metric in each.values)
    published = [
        metric
        for metric in [*SCORES, *measured]
        if any(metric in each.published for each in conditions)
    ]
    asked = [
        metric
        for metric in [*experiment.metrics, *HEADLINE_METRICS, *experiment.users, "acc_took_part"]
        if metric in measured
    ]
    known = dict.fromkeys([*SCORES, *measured])
    main = [metric for metric in known if metric in asked or metric in published]
    return Section(
        experiment,
        conditions,
        statuses=Counter(row["status"] for row in experiment.rows),
        axes=axis_labels(axis_levels(conditions)),
        main_metrics=main,
        other_metrics=[metric for metric in known if metric in measured and metric not in main],
        drawings=_drawings(experiment, conditions, methods)
        + _cost_drawings(experiment, conditions, methods),
        comparisons=[
            each
            for metric in dict.fromkeys([*_COMPARED, *experiment.metrics, *experiment.users])
            for each in compare(experiment.name, as_scored, metric)
        ],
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
                *draw(picture, metric, methods),
                metric_label(metric),
                _caption(picture, metric),
            )
            for metric in metrics
        ]
    return drawings


def _cost_drawings(
    experiment: Experiment, conditions: list[Condition], methods: list[str]
) -> list[Drawing]:
    """If any method took several rounds, or `plot` asks about bits or rounds."""
    scored = [each for each in conditions if "acc" in each.values]
    rounds = [count for each in scored for count in each.scores("rounds")]
    asked = {name for _, names in COSTS.values() for name in names} & {*experiment.metrics}
    if not rounds or not (max(rounds) > 1 or asked):
        return []
    panels = dict(list(by_data(experiment, scored).items())[:MOST_PANELS])
    caption = "Mean ± sd over seeds." + " Dashed: saw pooled data." * any(
        "method" in each.pooled for each in scored
    )
    return [
        Drawing(
            _file_name(experiment.name, f"acc by {cost}", 0),
            *draw_costs(panels, cost, methods),
            f"ACC against {cost}",
            caption,
        )
        for cost in COSTS
    ]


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
    if pooled := dict.fromkeys(each.method for each in conditions if each.pooled):
        parts.append(f"Saw pooled data: {', '.join(pooled)}.")
    if picture.panels_left_out:
        total = len(picture.panels) + picture.panels_left_out
        parts.append(f"Shows {len(picture.panels)} of {total} combinations; the table has all.")
    return " ".join(parts)


def _file_name(experiment: str, metric: str, picture: int) -> str:
    """The digest keeps apart names that differ only in case or in unsafe characters."""
    readable = [re.sub(r"\W+", "-", part, flags=re.ASCII)[:60] for part in (experiment, metric)]
    digest = hashlib.sha256(ascii((experiment, metric, picture)).encode()).hexdigest()
    return f"{'-'.join(readable).strip('-') or 'figure'}-{digest[:_DIGEST_LENGTH]}.png"

"""An experiment's trials, pooled over seeds. Imports nothing heavy."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from fedsc.evaluation.names import TOOK_PART, UNLABELLED, score
from fedsc.reporting.metrics import format_measure, is_percent, metric_label

HEADLINE_METRICS = ("acc", "nmi", "time_sequential")
AMONG_ARRIVED = "Scores are over the devices that took part: a method cannot label the others."

# One value of an axis: a number stays a number, and anything else becomes its label.
Level = float | str
Setting = dict[str, Level]


@dataclass(frozen=True)
class Experiment:
    """A row is one trial: `method`, `seed`, `status`, `note`, its axes' values and its metrics.

    `axes` are the swept keys in dotted form, and `metrics` are those to draw. A `published`
    entry holds a method, some metrics, and values for any of the axes.
    """

    name: str
    axes: list[str]
    rows: list[dict[str, Any]]
    published: list[dict[str, Any]]
    metrics: list[str]
    description: str = ""
    users: dict[str, str | None] = field(default_factory=dict)  # their metrics, and what is best

    def best(self, metric: str) -> str | None:
        return self.users.get(metric.removesuffix(TOOK_PART)) or score(metric).best


@dataclass
class Condition:
    """One method at one point of the sweep. `setting` lacks the axes of other methods."""

    method: str
    setting: Setting
    statuses: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    values: dict[str, dict[int, float]] = field(default_factory=dict)  # by metric and seed
    pooled: str = ""  # what saw all devices' points together
    published: dict[str, float] = field(default_factory=dict)
    among_arrived: bool = False  # its scores are over the devices whose uploads arrived

    @property
    def title(self) -> str:
        """In a figure, which may be printed without its caption."""
        what = "pooled" if "method" in self.pooled else f"pooled {self.pooled}"
        return f"{self.method} ({what})" if self.pooled else self.method

    def scores(self, metric: str) -> list[float]:
        return list(self.values.get(metric, {}).values())

    def mean(self, metric: str) -> float:
        """NaN if no trial measured it."""
        values = self.scores(metric)
        return math.fsum(values) / len(values) if values else math.nan

    def deviation(self, metric: str) -> float | None:
        """The sample standard deviation over seeds, if there are two or more."""
        values = self.scores(metric)
        if len(values) < 2:
            return None
        if min(values) == max(values):  # rounding would leave a spread of 1e-17
            return 0.0
        return math.dist(values, [self.mean(metric)] * len(values)) / math.sqrt(len(values) - 1)

    def measure(self, metric: str) -> str:
        if metric not in self.values:
            return ""
        return format_measure(metric, self.mean(metric), self.deviation(metric))

    def published_measure(self, metric: str) -> str:
        """With the digits that it was given."""
        value = self.published.get(metric)
        if value is None:
            return ""
        return format_measure(metric, value) if is_percent(metric) else f"{value:,.10g}"

    def unfinished(self) -> str:
        """Such as "1 failed, 2 timed out"; empty if all trials are done."""
        return ", ".join(f"{n} {status}" for status, n in self.statuses.items() if status != "done")


def pool_seeds(experiment: Experiment) -> list[Condition]:
    """The experiment's conditions: in the sweep's order, with the methods side by side."""
    methods = list(dict.fromkeys(row["method"] for row in experiment.rows))
    pooled: dict[tuple[str, frozenset[tuple[str, Level]]], Condition] = {}
    for row in experiment.rows:
        method, setting = row["method"], _setting(row, experiment.axes)
        key = (method, frozenset(setting.items()))
        condition = pooled.setdefault(key, Condition(method, setting, pooled=row.get("pooled", "")))
        condition.statuses[row["status"]] += 1
        if row.get("note") and row["note"] not in condition.notes:
            condition.notes.append(row["note"])
        if row["status"] == "done":
            for metric, value in _measures(row, experiment.axes).items():
                condition.values.setdefault(metric, {})[row["seed"]] = value
    conditions = list(pooled.values())

    for entry in experiment.published:
        named = _setting(entry, experiment.axes)
        for condition in conditions:
            if condition.method == entry["method"] and named.items() <= condition.setting.items():
                condition.published |= _measures(entry, experiment.axes)

    levels = axis_levels(conditions)
    return sorted(
        conditions,
        key=lambda condition: (
            [
                values.index(condition.setting[axis]) if axis in condition.setting else len(values)
                for axis, values in levels.items()
            ],
            methods.index(condition.method),
        ),
    )


def on_equal_terms(rivals: list[Condition]) -> list[Condition]:
    """If one of them cannot label absent devices, all are scored on the devices that took part."""
    if not any(any(each.scores(UNLABELLED)) for each in rivals):
        return rivals

    def among_arrived(each: Condition) -> Condition:
        values = {name: own for name, own in each.values.items() if not name.endswith(TOOK_PART)}
        arrived = {name: each.values.get(name + TOOK_PART, own) for name, own in values.items()}
        return replace(each, values=arrived, among_arrived=True)

    return list(map(among_arrived, rivals))


def best_federated(rivals: list[Condition], metric: str, best: str | None) -> list[Condition]:
    """Those that share the best mean. A pooled method is a reference, and no rival."""
    scored = [each for each in rivals if metric in each.values]
    federated = [each for each in scored if "method" not in each.pooled]
    if not best or not federated or len(scored) < 2:
        return []
    top = (max if best == "highest" else min)(each.mean(metric) for each in federated)
    return [each for each in federated if each.mean(metric) == top]


def by_data(experiment: Experiment, conditions: list[Condition]) -> dict[str, list[Condition]]:
    """Those that met the same shards, under the text of the setting that they share."""
    groups: dict[str, list[Condition]] = {}
    for each in conditions:
        shared = {axis: level for axis, level in each.setting.items() if axis in experiment.axes}
        groups.setdefault(setting_text(shared).removeprefix("case="), []).append(each)
    return groups


def axis_levels(conditions: Iterable[Condition]) -> dict[str, list[Level]]:
    """Each axis's values: ascending if all are numbers, otherwise as first met."""
    met: dict[str, dict[Level, None]] = {}
    for condition in conditions:
        for axis, level in condition.setting.items():
            met.setdefault(axis, {})[level] = None
    return {axis: sorted(seen) if is_numeric(seen) else list(seen) for axis, seen in met.items()}


def is_numeric(levels: Iterable[Level]) -> bool:
    return not any(isinstance(level, str) for level in levels)


def level_label(level: Level) -> str:
    return f"{level:g}" if isinstance(level, float) else str(level)


def axis_labels(axes: Iterable[str]) -> dict[str, str]:
    """The last part of each dotted key, unless two axes share it."""
    endings = {axis: axis.rpartition(".")[2] for axis in axes}
    uses = Counter(endings.values())
    return {axis: ending if uses[ending] == 1 else axis for axis, ending in endings.items()}


def summary_table(experiments: list[Experiment], most_rows: int = 24) -> str:
    """An aligned table for the terminal. If it must be cut, rows with failures stay."""
    rows = [
        (experiment.name, each)
        for experiment in experiments
        for each in on_equal_terms(pool_seeds(experiment))
    ]
    if not rows:
        return "No trials."
    failures_first = sorted(
        range(len(rows)), key=lambda index: rows[index][1].statuses.keys() <= {"done", "pending"}
    )
    shown = [rows[index] for index in sorted(failures_first[:most_rows])]
    columns = [
        ("experiment", str.ljust, [name for name, _ in shown]),
        ("method", str.ljust, [each.method for _, each in shown]),
        ("setting", str.ljust, [setting_text(each.setting) for _, each in shown]),
        ("seeds", str.rjust, [str(each.statuses["done"]) for _, each in shown]),
        *(
            (metric_label(metric), str.rjust, [each.measure(metric) for _, each in shown])
            for metric in HEADLINE_METRICS
        ),
        ("not done", str.ljust, [each.unfinished() for _, each in shown]),
    ]
    aligned = [
        [justify(text, max(map(len, [title, *cells]))) for text in [title, *cells]]
        for title, justify, cells in columns
        if any(cells)
    ]
    lines = ["  ".join(line).rstrip() for line in zip(*aligned, strict=True)]
    if names := dict.fromkeys(name for name, each in shown if each.among_arrived):
        lines.append(f"{', '.join(names)}: {AMONG_ARRIVED}")
    if left_out := len(rows) - len(shown):
        lines.append(f"... and {left_out} more row{'s' * (left_out > 1)} in the report")
    return "\n".join(lines)


def setting_text(setting: Setting) -> str:
    labels = axis_labels(setting)
    return " ".join(f"{labels[axis]}={level_label(level)}" for axis, level in setting.items())


def _setting(row: dict[str, Any], axes: list[str]) -> Setting:
    """Dropping `methods.<name>.` makes one axis of a key that is swept for several methods."""
    own = f"methods.{row['method']}."
    return {axis.removeprefix(own): _level(row[axis]) for axis in axes if axis in row}


def _level(value: Any) -> Level:
    if _is_number(value):
        return value
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value)


def _measures(row: dict[str, Any], axes: list[str]) -> dict[str, float]:
    return {
        key: float(value)
        for key, value in row.items()
        if _is_number(value) and key != "seed" and key not in axes
    }


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)

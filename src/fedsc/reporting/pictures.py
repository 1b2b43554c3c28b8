"""Which pictures fit the shape of a sweep."""

from dataclasses import dataclass
from typing import Literal

from fedsc.reporting.results import (
    Condition,
    Level,
    Setting,
    axis_labels,
    axis_levels,
    is_numeric,
    level_label,
)

MOST_PANELS = 12
MOST_BARS = 48


@dataclass(frozen=True)
class Panel:
    title: str
    conditions: list[Condition]


@dataclass(frozen=True)
class Picture:
    """`axes` holds the numeric axes along the sides, x first. Bars have a group for each panel."""

    kind: Literal["bars", "lines", "heat maps"]
    axes: dict[str, list[Level]]
    labels: dict[str, str]
    panels: list[Panel]
    panels_left_out: int

    @property
    def conditions(self) -> list[Condition]:
        return [condition for panel in self.panels for condition in panel.conditions]


def choose_pictures(conditions: list[Condition]) -> list[Picture]:
    """One picture for each widest set of axes that some method was swept over.

    So two methods that are swept over different keys get a picture each, and a method that was
    swept over fewer axes appears in both.
    """
    varying = {axis for axis, levels in axis_levels(conditions).items() if len(levels) > 1}
    shapes = [frozenset(varying & condition.setting.keys()) for condition in conditions]
    distinct = list(dict.fromkeys(shapes))
    return [
        _picture([each for each, own in zip(conditions, shapes, strict=True) if own <= shape])
        for shape in distinct
        if not any(shape < other for other in distinct)
    ]


def _picture(conditions: list[Condition]) -> Picture:
    levels = {axis: values for axis, values in axis_levels(conditions).items() if len(values) > 1}
    labels = axis_labels(levels)
    numeric = [axis for axis, values in levels.items() if is_numeric(values)]
    longest = sorted(numeric, key=lambda axis: -len(levels[axis]))[:2]
    sides = {axis: levels[axis] for axis in numeric if axis in longest}
    others = [axis for axis in levels if axis not in sides]

    groups: dict[tuple[str, ...], tuple[Setting, list[Condition]]] = {}
    for condition in conditions:
        setting = {axis: condition.setting[axis] for axis in others if axis in condition.setting}
        title = [condition.title] if len(sides) == 2 else []
        title += [_level_title(labels[axis], level) for axis, level in setting.items()]
        groups.setdefault(tuple(title), (setting, []))[1].append(condition)

    if len(sides) == 1:
        # A method that lacks a panel's axis is a reference in each panel that agrees with it.
        panels = [
            Panel(", ".join(title), [each for each in conditions if _agrees(each, setting)])
            for title, (setting, _) in groups.items()
            if len(setting) == len(others)
        ]
    else:
        panels = [Panel(", ".join(title), members) for title, (_, members) in groups.items()]

    room = MOST_PANELS
    if not sides:
        room = max(1, MOST_BARS // max(len(panel.conditions) for panel in panels))
    kind: Literal["bars", "lines", "heat maps"] = ("bars", "lines", "heat maps")[len(sides)]
    return Picture(kind, sides, labels, panels[:room], len(panels[room:]))


def _agrees(condition: Condition, setting: Setting) -> bool:
    return all(condition.setting.get(axis, level) == level for axis, level in setting.items())


def _level_title(axis: str, level: Level) -> str:
    return level_label(level) if axis == "case" else f"{axis}={level_label(level)}"

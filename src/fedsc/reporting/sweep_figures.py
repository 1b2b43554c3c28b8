"""Bars, lines and heat maps of one metric, and what a score costs."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from fedsc.reporting.figure_style import figure_style, new_figure, shorten, to_pdf, to_png
from fedsc.reporting.metrics import format_measure, is_percent, metric_label
from fedsc.reporting.palette import COLOURS, FAINT, INK, MARKERS, MUTED
from fedsc.reporting.pictures import Picture
from fedsc.reporting.results import Condition, Level, axis_levels, level_label

LOG_SPAN = 30  # the ratio of largest to smallest from which an axis is logarithmic
MOST_LABELLED_CELLS = 16  # along one side of a heat map
# Each has its label, and the scores that it adds up.
COSTS = {"bits": ("Bits, up and down", ("bits_up", "bits_down")), "rounds": ("Rounds", ("rounds",))}


def draw(picture: Picture, metric: str, methods: list[str]) -> tuple[bytes, bytes]:
    """A PNG and a PDF. A method's place in `methods` gives its colour and marker."""
    with figure_style():
        if picture.kind == "heat maps":
            figure = _heat_maps(picture, metric)
        else:
            figure = (_bars if picture.kind == "bars" else _lines)(picture, metric, methods)
        return to_png(figure), to_pdf(figure)


def _bars(picture: Picture, metric: str, methods: list[str]) -> Figure:
    one_method = len({each.method for each in picture.conditions}) == 1
    rows: list[tuple[str, Condition | None]] = []  # a heading has no condition
    for panel in picture.panels:
        if len(picture.panels) > 1 and not one_method:
            rows.append((panel.title or "run once", None))
        for each in panel.conditions:
            rows.append((panel.title if one_method and panel.title else each.title, each))
    names = [shorten(name, 56) for name, _ in rows]
    title = shorten(picture.conditions[0].title, 56) if one_method and len(rows) > 1 else ""

    figure = new_figure(4.4 + 0.075 * max(map(len, names)), 0.9 + 0.26 * len(rows))
    axes = figure.add_subplot(title=title)
    _scale_metric(axes, axes.xaxis, picture, metric)
    for y, (_, condition) in enumerate(rows):
        if condition is not None:
            _bar(axes, y, condition, metric, _colour(condition.method, methods))
    axes.set_yticks(range(len(rows)), names)
    for label, (_, condition) in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_fontweight("bold" if condition is None else "normal")
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    if is_percent(metric):
        axes.set_xlim(right=max(102, axes.dataLim.x1))
    key = "     ◇ published" if _has_published(picture, metric) else ""
    axes.set_xlabel(shorten(metric_label(metric)) + key)
    axes.grid(axis="x")
    return figure


def _bar(axes: Axes, y: int, condition: Condition, metric: str, colour: str) -> None:
    if values := condition.scores(metric):
        mean = condition.mean(metric)
        axes.barh(y, mean, height=0.7, color=colour, alpha=0.8)
        if (deviation := condition.deviation(metric)) is not None:
            axes.plot([mean - deviation, mean + deviation], [y, y], color=INK, linewidth=1)
            axes.plot(values, [y] * len(values), "o", ms=3, color=INK, mec="white", mew=0.4)
    if metric in condition.published:
        _mark_published(axes, condition.published[metric], y, INK)
    axes.text(
        1.02,
        y,
        condition.measure(metric) or _absence(condition),
        transform=axes.get_yaxis_transform(),
        va="center",
        fontsize=8.5,
        color=INK if values else MUTED,
    )


def _lines(picture: Picture, metric: str, methods: list[str]) -> Figure:
    ((axis, levels),) = picture.axes.items()
    xs = [float(level) for level in levels]
    drawn = {each.method: each.title for each in picture.conditions}
    names = [shorten(title) for title in drawn.values()]
    rows, columns = _grid(len(picture.panels))
    figure = new_figure(
        0.6 + (3.0 if columns > 1 else 3.5) * columns + 0.7 + 0.07 * max(map(len, names)),
        max(0.3 + 2.6 * rows, 0.5 + 0.21 * len(drawn)),
    )
    handles: dict[str, Line2D] = {}
    first = None
    for index, panel in enumerate(picture.panels):
        axes = figure.add_subplot(rows, columns, index + 1, sharex=first, sharey=first)
        if first is None:
            first = axes
            _scale_metric(axes, axes.yaxis, picture, metric)
            _scale_levels(axes, xs)
        for rank, method in enumerate(drawn):
            if own := [each for each in panel.conditions if each.method == method]:
                handles[method] = _line(axes, own, axis, xs, metric, methods)
                # The first markers are larger, or a method with equal scores would hide them.
                handles[method].set_markersize(7.5 if rank == 0 else 4.5)
        axes.set_title(_wrap(panel.title, 38))
        axes.grid(axis="y")
        axes.tick_params(labelleft=index % columns == 0)
        if index % columns == 0:
            axes.set_ylabel(shorten(metric_label(metric)))
        if index + columns >= len(picture.panels):
            axes.set_xlabel(shorten(picture.labels[axis]))
    if is_percent(metric):
        # Left to itself, the axis would magnify a difference of 0.01 and run past 100.
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, min(high, 100) - 5), min(high + 0.2, 100 + 0.04 * max(100 - low, 5)))
    keys = [handles[method] for method in drawn]
    if _has_published(picture, metric):
        keys.append(_mark_published(axes, math.nan, math.nan, INK))
        names.append("published")
    _legend(figure, keys, names)
    return figure


def _legend(figure: Figure, keys: list[Line2D], names: list[str]) -> None:
    # The names are set afterwards because matplotlib 3.9 hides those that start with "_".
    legend = figure.legend(keys, [""] * len(keys), loc="outside right center")
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def draw_costs(
    panels: dict[str, list[Condition]], cost: str, methods: list[str]
) -> tuple[bytes, bytes]:
    """ACC against one of `COSTS`. A pooled method has no such cost, and is a level line."""
    with figure_style():
        rows, columns = _grid(len(panels))
        titles = {each.method: shorten(each.title) for own in panels.values() for each in own}
        figure = new_figure(
            1.3 + 3.4 * columns + 0.07 * max(map(len, titles.values())),
            max(0.3 + 2.7 * rows, 0.5 + 0.21 * len(titles)),
        )
        handles = {}
        for index, (title, rivals) in enumerate(panels.items()):
            axes = figure.add_subplot(rows, columns, index + 1, title=_wrap(title, 38))
            for method in dict.fromkeys(each.method for each in rivals):
                own = [each for each in rivals if each.method == method]
                handles[method] = _cost_line(axes, own, cost, methods)
            spent = [x for each in rivals if (x := _cost(each, cost)) > 0]
            if spent and max(spent) > (8 if cost == "bits" else LOG_SPAN) * min(spent):
                axes.set_xscale("log")
                _plain_log_ticks(axes.xaxis, spent)
            else:
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.set(xlabel=COSTS[cost][0], ylabel=metric_label("acc"))
            axes.grid(axis="y")
        _legend(figure, list(handles.values()), [titles[method] for method in handles])
        return to_png(figure), to_pdf(figure)


def _cost(condition: Condition, cost: str) -> float:
    return sum(map(condition.mean, COSTS[cost][1]))


def _cost_line(axes: Axes, own: list[Condition], cost: str, methods: list[str]) -> Line2D:
    """A method's points are joined if they differ in one setting, and each has its own cost."""
    colour, place = _colour(own[0].method, methods), methods.index(own[0].method)
    if math.isnan(_cost(own[0], cost)):
        return axes.axhline(max(each.mean("acc") for each in own), color=colour, linestyle="--")
    own = sorted(own, key=lambda each: _cost(each, cost))
    xs, ys = [_cost(each, cost) for each in own], [each.mean("acc") for each in own]
    varied = [levels for levels in axis_levels(own).values() if len(levels) > 1]
    joined = len(varied) == 1 and len(set(xs)) == len(xs)
    spreads = np.array([each.deviation("acc") or 0.0 for each in own])
    axes.vlines(xs, ys - spreads, ys + spreads, color=colour, linewidth=0.8, alpha=0.6)
    return axes.plot(xs, ys, MARKERS[place % len(MARKERS)] + "-" * joined, color=colour, ms=5.5)[0]


def _line(
    axes: Axes, own: list[Condition], axis: str, xs: list[float], metric: str, methods: list[str]
) -> Line2D:
    """One method's means and band: dashed and level if the method was not swept over `axis`."""
    swept = axis in own[0].setting
    at = {each.setting[axis]: each for each in own} if swept else dict.fromkeys(xs, own[0])
    points = [at.get(x, Condition(own[0].method, {})) for x in xs]
    means = np.array([point.mean(metric) for point in points])
    deviations = np.array([point.deviation(metric) or 0.0 for point in points])
    low, high = means - deviations, means + deviations
    if axes.get_yscale() == "log":
        low = np.maximum(low, [min(point.scores(metric), default=math.nan) for point in points])
    colour = _colour(own[0].method, methods)
    marker = MARKERS[methods.index(own[0].method) % len(MARKERS)]
    if deviations.any():
        axes.fill_between(xs, low, high, color=colour, alpha=0.16, linewidth=0)
    (line,) = axes.plot(xs, means, marker + "-" if swept else "--", color=colour)
    for x, point in zip(xs, points, strict=True):
        if metric in point.published:
            _mark_published(axes, x, point.published[metric], colour)
    return line


def _heat_maps(picture: Picture, metric: str) -> Figure:
    (x_axis, xs), (y_axis, ys) = picture.axes.items()
    rows, columns = _grid(len(picture.panels))
    width = max(2.2, 0.44 * min(len(xs), MOST_LABELLED_CELLS))
    height = max(1.2, 0.28 * min(len(ys), MOST_LABELLED_CELLS))
    figure = new_figure(0.9 + (width + 0.8) * columns, (height + 1.0) * rows)
    means = [each.mean(metric) for each in picture.conditions if metric in each.values]
    if is_percent(metric):
        norm = Normalize(min(*means, max(means) - 5), max(means))
    else:
        norm = (LogNorm if _spans_decades(means) else Normalize)(min(means), max(means))
    for index, panel in enumerate(picture.panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        # A method that was not swept over an axis has one row or column for all of it.
        own_xs: list[Level] = xs if x_axis in panel.conditions[0].setting else ["any"]
        own_ys: list[Level] = ys if y_axis in panel.conditions[0].setting else ["any"]
        cells = {
            (
                own_ys.index(each.setting.get(y_axis, "any")),
                own_xs.index(each.setting.get(x_axis, "any")),
            ): each
            for each in panel.conditions
        }
        grid = np.full((len(own_ys), len(own_xs)), np.nan)
        for place, condition in cells.items():
            grid[place] = condition.mean(metric)
        mesh = axes.pcolormesh(grid, norm=norm, cmap="viridis", edgecolors="white", linewidth=0.5)
        if max(grid.shape) <= MOST_LABELLED_CELLS:
            for (row, column), condition in cells.items():
                _label_cell(axes, column + 0.5, row + 0.5, condition, metric, norm)
        for side, levels in ((axes.xaxis, own_xs), (axes.yaxis, own_ys)):
            step = math.ceil(len(levels) / MOST_LABELLED_CELLS)
            side.set_ticks(np.arange(len(levels))[::step] + 0.5, map(level_label, levels[::step]))
        if max(len(level_label(level)) for level in own_xs) > 5:
            axes.tick_params(axis="x", labelrotation=45)
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
        axes.set_facecolor(FAINT)
        axes.set_title(_wrap(panel.title, int(12 * width)))
        axes.set_xlabel(shorten(picture.labels[x_axis]))
        axes.set_ylabel(shorten(picture.labels[y_axis]))
    label = shorten(metric_label(metric))
    key = figure.colorbar(mesh, ax=figure.axes, label=label, pad=0.02, shrink=1 / rows)
    key.ax.spines[:].set_visible(False)
    if isinstance(norm, LogNorm):
        _plain_log_ticks(key.ax.yaxis, means)
    return figure


def _label_cell(
    axes: Axes, x: float, y: float, condition: Condition, metric: str, norm: Normalize
) -> None:
    mean = condition.mean(metric)
    if math.isnan(mean):
        text, colour, size = _absence(condition).replace(" ", "\n"), MUTED, 6.5
    else:
        text = f"{mean:.1f}" if is_percent(metric) else format_measure(metric, mean)
        text = text if len(text) <= 6 else f"{mean:.1e}".replace("e+0", "e").replace("e-0", "e-")
        colour, size = "black" if norm(mean) > 0.55 else "white", 7.5
    axes.text(x, y, text, ha="center", va="center", color=colour, size=size, in_layout=False)


def _mark_published(axes: Axes, x: float, y: float, colour: str) -> Line2D:
    return axes.plot(x, y, "D", ms=5.5, markerfacecolor="white", color=colour, zorder=1.9)[0]


def _has_published(picture: Picture, metric: str) -> bool:
    return any(metric in each.published for each in picture.conditions)


def _absence(condition: Condition) -> str:
    """Why a condition has no value."""
    status = condition.statuses.most_common(1)[0][0]
    return "–" if status == "done" else status


def _colour(method: str, methods: list[str]) -> str:
    return COLOURS[methods.index(method) % len(COLOURS)]


def _scale_metric(axes: Axes, side: Axis, picture: Picture, metric: str) -> None:
    values = [value for each in picture.conditions for value in each.scores(metric)]
    values += [each.published[metric] for each in picture.conditions if metric in each.published]
    if not is_percent(metric) and _spans_decades(values):
        (axes.set_xscale if side is axes.xaxis else axes.set_yscale)("log")
        _plain_log_ticks(side, values)


def _scale_levels(axes: Axes, xs: list[float]) -> None:
    """Logarithmic if the values span decades, unless they are evenly spaced."""
    steps = np.diff(xs)
    nonzero = xs[1:] if xs[0] == 0 else xs
    if _spans_decades(nonzero) and steps.max() > 3 * steps.min():
        if xs[0] == 0:
            axes.set_xscale("symlog", linthresh=nonzero[0], linscale=0.7)
            axes.xaxis.set_major_formatter("{x:g}")
        else:
            axes.set_xscale("log")
            _plain_log_ticks(axes.xaxis, xs)
        steps = np.diff(axes.xaxis.get_transform().transform(xs))
    if steps.min() >= steps.sum() / 10:  # far enough apart to label each
        axes.set_xticks(xs, [level_label(x) for x in xs])
    # Values where every trial failed stay on the axis.
    axes.update_datalim([(xs[0], 1), (xs[-1], 1)], updatey=False)


def _plain_log_ticks(side: Axis, values: list[float]) -> None:
    """The usual labels of a logarithmic axis are mathtext, which is switched off."""
    few_decades = max(values) < 500 * min(values)
    side.set_major_locator(LogLocator(subs=(1, 3) if few_decades else (1,), numticks=7))
    side.set_minor_locator(NullLocator())
    side.set_major_formatter("{x:g}")


def _spans_decades(values: list[float]) -> bool:
    return min(values) > 0 and max(values) >= LOG_SPAN * min(values)


def _grid(panels: int) -> tuple[int, int]:
    columns = 2 if panels == 4 else min(panels, 3)
    return math.ceil(panels / columns), columns


def _wrap(title: str, width: int) -> str:
    return textwrap.fill(shorten(title, 3 * width), width)

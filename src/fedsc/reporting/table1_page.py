"""The page for a clinician: the verdict, Table 1, a heat map and the outcomes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedsc.numerics.points import Array
from fedsc.reporting.page import write_page
from fedsc.reporting.table1 import Summary, Table1, Variable, with_total

_MOST_VARIABLES = 80
_FULL_COLOUR = 2  # the standardised difference at which the heat map's colours end
_HIGHER, _LOWER = np.array([[230, 110, 60], [70, 140, 205]])
_NOTHING = "–"


def write_table1_page(
    path: Path, table: Table1, verdict: Mapping[str, Any], notes: Sequence[str]
) -> None:
    """`verdict` has what verdict.html shows. `notes` go under the table."""
    features = [variable for variable in table.variables if not variable.is_outcome]
    strongest = {v.name for v in sorted(features, key=_largest, reverse=True)[:_MOST_VARIABLES]}
    shown = [variable for variable in features if variable.name in strongest]
    if len(shown) < len(features):
        notes = [*notes, f"These are the {len(shown)} most distinctive of {len(features):,}."]
    write_page(
        path,
        "table1.html",
        verdict=verdict,
        warnings=verdict["warnings"],
        notes=notes,
        sites=table.sites,
        sizes=with_total(with_total(table.sizes, 0), 1).tolist(),
        rows=[row for variable in shown for row in _rows(variable)],
        heat=[row for variable in shown for row in _heat(variable)],
        outcomes=[
            _outcome(variable, level)
            for variable in table.variables
            if variable.is_outcome
            for level in _telling_levels(variable)
        ],
    )


def _title(variable: Variable, level: str = "") -> str:
    detail = f": {level}" if level else f", {variable.unit}" if variable.unit else ""
    return variable.name + detail


def _telling_levels(variable: Variable) -> list[str]:
    """Of two levels, one says it all."""
    return list(variable.levels)[len(variable.levels) == 2 :]


def _largest(variable: Variable) -> float:
    return max(_largest_of(summary) for summary in variable.by_cluster.values())


def _largest_of(summary: Summary) -> float:
    return float(np.fmax.reduce(abs(summary.differences()), initial=0))


def _rows(variable: Variable) -> list[dict[str, Any]]:
    def row(name: str, cells: list[str], summary: Summary | None, inner: bool) -> dict[str, Any]:
        difference = _difference(_largest_of(summary), "") if summary and len(cells) > 2 else ""
        return {"name": name, "cells": cells, "difference": difference, "inner": inner}

    rows = [] if "" in variable.levels else [row(variable.name, [], None, False)]
    for level, own in variable.by_cluster.items():
        if level:
            rows.append(row(level, list(map(_count, own.count, own.n)), own, True))
        else:
            digits = _digits(own)
            cells = [_mean(*pair, digits) for pair in zip(own.mean, own.sd, strict=True)]
            rows.append(row(_title(variable), cells, own, False))
            if (own.noise > 0).any():
                cells = [f"±{x:,.{digits}f}" if x > 0 else _NOTHING for x in own.noise]
                rows.append(row("noise on the mean", cells, None, True) | {"muted": True})
    if (missing := variable.missing_by_cluster).any():
        cells = list(map(_count, missing, missing + own.n))
        rows.append(row("missing", cells, None, True) | {"muted": True})
    return rows


def _digits(summary: Summary, significant: int = 2) -> int:
    """Decimals that give a typical deviation so many significant digits."""
    scale = np.fmin.reduce([np.fmin.reduce(summary.sd, axis=None) * 3, summary.sd.flat[-1]])
    if not scale > 0:
        scale = np.fmax.reduce(abs(summary.mean), axis=None) / 3
    return int(np.clip(significant - 1 - math.floor(math.log10(scale)), 0, 12)) if scale > 0 else 0


def _mean(mean: float, sd: float, digits: int) -> str:
    if math.isnan(mean):
        return _NOTHING
    return f"{mean:z,.{digits}f} ({_NOTHING if math.isnan(sd) else f'{sd:,.{digits}f}'})"


def _count(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.0%})" if count else "≈0" if total else _NOTHING


def _difference(value: float, sign: str) -> str:
    if math.isnan(value):
        return _NOTHING
    return f"{value:{sign}z.1f}" if abs(value) < 10 else ">10" if value > 0 else "<-10"


def _heat(variable: Variable) -> list[dict[str, Any]]:
    def cell(value: float) -> dict[str, str]:
        depth = min(abs(np.nan_to_num(value)) / _FULL_COLOUR, 1)
        red, green, blue = np.rint(255 + depth * ((_HIGHER if value > 0 else _LOWER) - 255))
        return {"text": _difference(value, "+"), "colour": f"rgb({red:g} {green:g} {blue:g})"}

    return [
        {
            "name": f"{variable.name}: {level}" if level else variable.name,
            "cells": list(map(cell, variable.by_cluster[level].differences())),
        }
        for level in _telling_levels(variable)
    ]


def _outcome(variable: Variable, level: str) -> dict[str, Any]:
    summary = variable.levels[level].with_margins()
    estimates = np.stack(summary.estimates(is_rate=bool(level)), axis=-1)
    digits, sign = (1, "%") if level else (_digits(variable.by_cluster[level], 3), "")
    fewer = max(digits - 1, 0)
    ends = np.nan_to_num([np.fmin.reduce(estimates[:, -1, 1]), np.fmax.reduce(estimates[:, -1, 2])])
    ends[0] *= not level  # rates start from zero

    def text(estimate: Array, digits: int) -> tuple[str, str]:
        value, low, high = (f"{number:z,.{digits}f}" for number in estimate)
        return (_NOTHING, "") if np.isnan(estimate[0]) else (value + sign, f"{low} to {high}")

    places = 100 * (estimates[:, -1] - ends[0]) / (ends[1] - ends[0] or 1)
    rows = [
        {
            "n": n,
            "pooled": text(own[-1], digits),
            "sites": [text(estimate, fewer) for estimate in own[:-1]],
            "places": None if np.isnan(place).any() else place.round(1).tolist(),
        }
        for n, own, place in zip(summary.n[:, -1].tolist(), estimates, places, strict=True)
    ]
    axis = [f"{end:z,.{fewer}f}{sign}" for end in ends]
    return {"name": _title(variable, level), "is_rate": bool(level), "rows": rows, "axis": axis}

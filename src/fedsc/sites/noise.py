"""What a private study asks of the people who run it: public bounds, and enough records."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fedsc.errors import InputError, warn
from fedsc.methods.fed_sc_plus.private import piece_size
from fedsc.numerics.points import Points, dense
from fedsc.readers import Table
from fedsc.readers.cells import number
from fedsc.readers.formats import read_rows

FEWEST_PIECES = 3  # of a site, for its upload to say anything about clusters
ROUGH = 16  # times that, for a rough answer: `private` in benchmarks/accuracy/random_splits.py


def read_bounds(path: Path) -> dict[str, list[float]]:
    """A table with the columns feature, low and high."""
    bounds: dict[str, list[float]] = {}
    for place, row in read_rows(path, ("feature", "low", "high")):
        name, *cells = row.values()
        found = [(key, number(cell)) for key, cell in zip(list(row)[1:], cells, strict=True)]
        pair = {key: own.value(own.mark or ".") or 0.0 for key, own in found if own}
        ends = list(pair.values())[:: -1 if next(iter(pair), "") in ("high", "max", "upper") else 1]
        if len(ends) != 2 or name in bounds:
            raise InputError(
                f"{path}: row {place} does not give one new feature and two numbers. --bounds "
                "needs a row for each feature, with the columns feature, low, high"
            )
        bounds[name] = ends
    return bounds


def with_public_fill(points: Points, bounds: Any) -> Points:
    """Gaps get the middle of their bounds, or zero: a mean would bring in the other records."""
    if bounds is None and sparse.issparse(points):
        np.nan_to_num(points.data, copy=False)
        return points
    points = dense(points)
    if not (gaps := np.isnan(points)).any():
        return points
    print(f"Filled the gaps with {'the middle of their bounds' if bounds else 'zero'}, not a mean.")
    return np.where(gaps, np.mean(bounds, axis=1) if bounds else 0, points)


def fewest_useful(settings: Any, width: int) -> int:
    return math.ceil(FEWEST_PIECES * piece_size(settings, width))


def warn_if_too_small(settings: Any, table: Table, path: Path) -> None:
    if getattr(settings, "epsilon", None) is None:
        return
    size = table.points.shape[0] if table.donors is None else len(set(table.donors))
    if size < (needed := fewest_useful(settings, len(table.features))):
        warn(
            f"{path}: {size:,} {'records' if table.donors is None else 'donors'} are too few to "
            f"take part at ε = {settings.epsilon:g} with {len(table.features):,} features, "
            f"which needs about {needed:,} at a site, so the noise will drown its clusters; use a "
            "higher --epsilon or fewer features, or join sites"
        )

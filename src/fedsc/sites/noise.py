"""What a private study asks of the people who run it: public bounds, and enough records."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fedsc.errors import InputError, warn
from fedsc.methods.fed_sc_plus.private import piece_size
from fedsc.numerics.points import Points, dense
from fedsc.readers import Table, read_table
from fedsc.readers.names import listed
from fedsc.readers.options import ReadOptions

FEWEST_PIECES = 3  # of a site, for its upload to say anything about clusters


def read_bounds(path: Path) -> dict[str, list[float]]:
    """A table with the columns feature, low and high."""
    try:
        table = read_table(path, ReadOptions.parse({"id_column": "1"}))
        if len(table.features) != 2:
            raise InputError(f"{path}: has the columns of numbers {listed(table.features)}")
        if len(set(table.ids)) < len(table.ids):
            raise InputError(f"{path}: lists a feature twice")
    except InputError as error:
        raise InputError(
            f"{error}. --bounds needs a row for each feature, with the columns feature, low, high"
        ) from None
    pairs = dense(table.points)
    if table.features[0].casefold() in ("high", "max", "upper"):
        pairs = pairs[:, ::-1]
    # Through text, so that single precision does not turn 0.1 into 0.10000000149.
    return {
        name: [float(str(x)) for x in pair] for name, pair in zip(table.ids, pairs, strict=True)
    }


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
            f"{path}: {size:,} {'records' if table.donors is None else 'donors'} are too few for "
            f"a useful answer at ε = {settings.epsilon:g} with {len(table.features):,} features, "
            f"which needs about {needed:,} at a site, so the noise will drown its clusters; use a "
            "higher --epsilon or fewer features, or join sites"
        )

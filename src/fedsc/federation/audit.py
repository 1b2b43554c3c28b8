"""The check of an upload against the records behind it, before it leaves a device.

The methods keep the floor themselves. This counts again, so that a fault there releases nothing.
"""

import numpy as np

from fedsc.errors import InputError
from fedsc.federation.messages import Upload
from fedsc.federation.order import canonical_order
from fedsc.federation.pieces import LOWEST_FLOOR
from fedsc.numerics.points import Array, Points, first_copies, unit_rows
from fedsc.numerics.standardising import distinct_rows


def audited_sizes(
    upload: Upload, points: Points, donors: Array | None, pieces: Array, settings: object
) -> Array:
    """The distinct records, or donors, behind each piece. Raises if any is below `floor`."""
    size = points.shape[0]
    if donors is not None:  # copies count for one donor, who must be the one that the method took
        order = canonical_order(points, donors)
        points, donors, pieces = points[order], donors[order], pieces[order]
    floor = getattr(settings, "min_cluster_size", LOWEST_FLOOR)
    distinct = _first_copies(points, getattr(settings, "kind", None)) == np.arange(size)
    counted = distinct & (pieces >= 0)
    behind = np.arange(size) if donors is None else np.unique(donors, return_inverse=True)[1]
    members = np.unique(pieces[counted].astype(np.int64) * size + behind[counted]) // max(size, 1)
    described = np.bincount(
        upload.get("owners", np.arange(len(upload["vectors"]))),
        minlength=pieces.max(initial=-1) + 1,
    )
    sizes = np.bincount(members, minlength=len(described))
    # As many directions as records would give the records' span away.
    if (sizes < floor).any() or (3 * described > sizes).any():
        raise InputError(
            f"the upload would say too much about a group of {sizes.min()} "
            f"{'distinct records' if donors is None else 'donors'} (min_cluster_size is {floor}), "
            "so nothing was written; this is a fault in fedsc, please report it"
        )
    return sizes


def people_behind(points: Points, donors: Array | None, kind: str) -> Array:
    """For each record a number, which it shares with its copies and with its donor's others."""
    return _first_copies(points, kind) if donors is None else np.unique_inverse(donors)[1]


def _first_copies(points: Points, kind: str | None) -> Array:
    if kind in ("table", "embedding"):  # where x and 2x are not copies
        distinct = distinct_rows(points)
        return distinct.firsts[distinct.index]
    return first_copies(unit_rows(points))

"""The few rules by which a column is doubted. They refuse, and never change a value."""

import re
from collections.abc import Collection

import numpy as np
from scipy import sparse

from fedsc.numerics.points import Array, Points
from fedsc.readers.cells import is_gap
from fedsc.readers.names import loose, named_like_id
from fedsc.readers.source import Frame

MANY = 20  # distinct values, from which a pattern in them is no chance
_CODE = re.compile(r"-?(9+[78]?|8{2,}|7{2,})(\.9+)?|-[1-9]")


def far_values(values: Array, strict: bool = False) -> list[float]:
    """The values that repeat far outside the rest, as codes for a gap do.

    One that looks like a code, such as -1 or 999, need not lie as far, unless `strict`.
    """
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    for size in (1, 2, 3):  # there may be several, such as 997, 998 and 999
        for tail in (np.arange(size), len(distinct) - 1 - np.arange(size)):
            if len(distinct) < size + 2 or counts[tail].sum() < 2:
                continue
            codes, rest = distinct[tail], np.delete(distinct, tail)
            gap, span = abs(rest[[0, -1]] - codes[-1]).min(), rest[-1] - rest[0]
            is_far = len(rest) >= 10 and gap > 3 * span and counts[tail].min() >= 3
            if not strict and all(_CODE.fullmatch(f"{code:g}") for code in codes):
                step = np.diff(rest).min()
                is_far |= gap > (span if len(rest) >= 10 or abs(codes).min() > 70 else 1.5 * span)
                is_far |= codes.max() < 0 <= rest[0] and gap > 2 * step and len(rest) >= 5
                is_far &= gap > 2 * step
            if is_far:
                return sorted(
                    [*codes.tolist(), *far_values(values[~np.isin(values, codes)], strict)]
                )
    return []


def extremes(points: Points, skip_gaps: bool = False) -> tuple[Array, Array]:
    """Each column's lowest and highest value; of a sparse matrix, the whole's."""
    values = points.data if sparse.issparse(points) else points
    least, most = (np.fmin, np.fmax) if skip_gaps else (np.minimum, np.maximum)
    values = values if len(values) else np.zeros(1)
    return least.reduce(values, axis=0), most.reduce(values, axis=0)


def far_in_one_unit(points: Points, low: Array, high: Array) -> list[float]:
    """The same where all columns share a unit, and a lone bright pixel or count is no code."""
    values = points.data if sparse.issparse(points) else points
    ends = np.fmin.reduce(low, axis=None), np.fmax.reduce(high, axis=None)
    far = []
    if any(_CODE.fullmatch(f"{end:g}") for end in ends):
        far = far_values(np.append(values, [0] * sparse.issparse(points)))
    if not sparse.issparse(points) and points.shape[1] <= 500:  # a code is whole among fractions
        for column in np.flatnonzero((low == np.rint(low)) != (high == np.rint(high))):
            far += [
                own for own in far_values(points[:, column], strict=True) if own and own % 1 == 0
            ]
    return sorted(set(far))


def runs_like_ids(values: Array) -> bool:
    """Whether whole numbers count records or people, rather than measure them."""
    if len(values) < 5 or (values != np.rint(values)).any():
        return False
    distinct, counts = np.unique(values, return_counts=True)
    size, span, steps = len(distinct), distinct[-1] - distinct[0] + 1, np.diff(values)
    if size == len(values):
        # Measured values would have met by now, as birthdays do.
        too_distinct = size**2 > 24 * span or (size >= MANY and distinct[0] >= 10**6 > span / 10**4)
        in_order = (steps > 0).all() and size >= MANY
        return bool(too_distinct or in_order or (steps == 1).all())
    in_blocks = np.count_nonzero(steps) == size - 1
    high, gapless, even = distinct[0] >= 100, size == span, counts.min() == counts.max()
    return size >= MANY and bool(
        (in_blocks and (even or distinct[0] >= 1000 or (gapless and distinct[0] <= 1)))
        or (even and (high or (gapless and distinct[0] == 1)))
        or (gapless and size >= max(50, len(values) / 2.2))
    )


def likely_ids(frame: Frame, free: Collection[int], may_repeat: bool) -> int | None:
    """The column with the records' ids, where neither the declaration nor an option names one."""
    if frame.cells is None or frame.ids is not None:
        return None
    named = [column for column in free if named_like_id(frame.names[column])]
    named.sort(key=lambda c: (loose(frame.names[c]) in ("index", "unnamed: 0"), c))
    if exact := [column for column in named if loose(frame.names[column]) == "id"]:
        return exact[0]
    sizes = {}
    for column in named + [0] * (0 in free):
        words, values = frame.words(column)[0], frame.numbers(column)
        some = [word for word in words[:99] if not is_gap(word)]
        is_text = 2 * sum(not re.fullmatch(r"\W*\d[\d.,eE+]*(-\d\d)?\W*", w) for w in some) > len(
            some
        )
        is_text |= any(re.fullmatch(r"0\d[\d -]*|\d+-\d+", word) for word in some)
        if not frame.names[column] or (frame.indexed and not column):
            sizes[column] = frame.records
        elif is_text or (column in named and (values == np.rint(values)).all()):
            sizes[column] = len(words)
    distinct = [column for column, size in sizes.items() if size == frame.records]
    repeating = [column for column in named if may_repeat and sizes.get(column, 0) >= MANY]
    return next(iter(distinct + repeating), None)


def repeated_ids(name: str) -> str:
    return (
        f"column {name!r} has repeated ids, but a table needs one row for each record. If an id's "
        f"rows are its measurements or forms, reshape the table to one row for each {name}. Only "
        "if each row is a whole record, such as a visit, give the column the role donor in "
        f"--columns: {name},donor"
    )

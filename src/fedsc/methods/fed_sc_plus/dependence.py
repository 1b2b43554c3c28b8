"""Do the features go together at all? If not, and there is no gap either, the data is noise.

The statistic is the mean product of two independent estimates of each correlation. It is centred
on 0 for uncorrelated features, whatever their distributions, so nothing needs to be shuffled.
"""

from collections.abc import Sequence

import numpy as np

from fedsc.federation.blur import secret_stream, winsorised
from fedsc.federation.messages import Upload
from fedsc.numerics.points import Array, Points, dense
from fedsc.numerics.standardising import reciprocal

_MOST_RECORDS = 2000
_MOST_VALUES = 2**22  # that are made dense
_MOST_FEATURES = 128
ERRORS = 3.5
UNTESTED = 0.0, 1.0


def dependence(points: Points, rows: Array, kind: str) -> Array:
    """At a site: the mean squared correlation among those `rows`, and its standard error.

    Both are blurred by about one record's worth.
    """
    if kind == "signal" and isinstance(points, np.ndarray):  # neighbouring features say the same
        points = points[:, :: max(points.shape[1] // _MOST_FEATURES - 1, 1)]
    most = min(_MOST_RECORDS, max(_MOST_VALUES // points.shape[1], 100))
    if len(rows) > most:
        rows = np.random.default_rng(0).choice(rows, most, replace=False)
    records = measured = winsorised(dense(points[rows]))
    if kind == "counts":  # Pearson's residuals, since depth alone is no structure
        shares = records.sum(axis=0) / (records.sum() or 1)
        expected = np.outer(records.sum(axis=1), shares)
        records = (records - expected) * reciprocal(np.sqrt(expected))
    centred = _centred(records) if kind == "table" else records - records.mean(axis=0)
    columns = most_varied(centred)
    standard = unit_columns(centred.take(columns, axis=1))
    pairs = ~np.eye(len(columns), dtype=bool)
    if kind == "table":  # the levels of a category exclude each other
        present = (np.nan_to_num(records[:, columns]) != 0).astype(np.float32)
        pairs &= present.T @ present > 0
    squares = standard**2
    # Centring makes the records' products agree by one part in their number.
    own = squares.T @ squares * (1 + 1 / max(len(rows) - 1, 1))
    found, error = shared_correlation(standard.T @ standard, own, pairs)
    if error < 1:
        noise = secret_stream(measured.take(columns, axis=1)).standard_normal(2) / len(rows)
        if kind == "counts":  # genes compete for a cell's total, and so correlate by their odds
            found = max(found - 2 * np.mean(shares[columns] / (1 - shares[columns])) ** 2, -1)
        found += noise[0] * (2 * found + error * np.sqrt(len(rows)))
        error *= np.exp(2 * noise[1])
    return np.array([found, error], np.float32)


def single_class(uploads: Sequence[Upload]) -> Array:
    """Whether each site's records are known to have no structure among themselves.

    Faint structure may pass for none, so another site must clearly have more, or no site any.
    """
    if not all("structure" in upload for upload in uploads):
        return np.zeros(len(uploads), bool)
    found, errors = np.array([upload["structure"] for upload in uploads]).T
    lowest, highest = found - ERRORS * errors, found + ERRORS * errors
    nowhere = errors.min() < 1 and np.sum(found * reciprocal(errors)) < ERRORS * len(found) ** 0.5
    return (lowest < 0) & ((highest < lowest.max()) | nowhere)


def unstructured(uploads: Sequence[Upload]) -> Array:
    """Whether each site clearly lacks the structure that most sites have."""
    if not all("structure" in upload for upload in uploads):
        return np.zeros(len(uploads), bool)
    found, errors = np.array([upload["structure"] for upload in uploads]).T
    return single_class(uploads) & (found + ERRORS * errors < np.median(found) / 2)


def shared_correlation(total: Array, own: Array, pairs: Array) -> tuple[float, float]:
    """The mean product of independent estimates of each correlation, and its standard error.

    `total` is the sum of some independent parts of a correlation matrix, `own` the sum of their
    squares, and `pairs` says which entries count.
    """
    own, count = own * pairs, np.count_nonzero(pairs)
    if not own.any():
        return UNTESTED
    products = np.sum(total**2 * pairs - own, dtype=np.float64)
    return float(products / count), float(2 * np.sqrt(np.vdot(own, own)) / count)


def _centred(records: Array) -> Array:
    """With 0 for a missing value."""
    seen = ~np.isnan(records)
    centre = np.sum(records, axis=0, where=seen) / np.maximum(seen.sum(axis=0), 1)
    return np.where(seen, records - centre, 0)


def most_varied(centred: Array) -> Array:
    """By absolute deviations, since squares favour a feature that one record has."""
    spreads = np.abs(centred).sum(axis=0)
    return np.argsort(-spreads, kind="stable")[: min(_MOST_FEATURES, np.count_nonzero(spreads))]


def unit_columns(centred: Array) -> Array:
    return (centred * reciprocal(np.linalg.norm(centred, axis=0))).astype(np.float32)

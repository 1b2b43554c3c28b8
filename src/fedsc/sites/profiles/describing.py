"""A profile without ε, blurred like an upload."""

import numpy as np
from scipy import sparse

from fedsc.federation import blur
from fedsc.numerics.hashing import row_hashes
from fedsc.numerics.points import Array
from fedsc.readers import Table
from fedsc.sites.profiles.layout import Layout, Profile


def without_small(
    counts: Array, total: int, rng: np.random.Generator, noise: float = 0, unit: float = 1
) -> Array:
    """Whole numbers near `counts` that add up to `total`, each 0 or at least 5 units.

    A smaller count is rounded at random, which keeps sums over sites unbiased. The largest takes
    up the difference, so that no subtraction can give a small count back.
    """
    least, result = round(blur.FEW * unit), np.zeros(len(counts), np.int64)
    if total < least:
        return result
    *others, largest = np.argsort(counts, kind="stable")
    for cell in others:
        if counts[cell] < least:
            count = least * (rng.random() < counts[cell] / least)
        else:
            count = max(least, round(counts[cell] + noise * rng.standard_normal()))
        count = min(count, total - result.sum() - least)
        result[cell] = count * (count >= least)
    result[largest] = total - result.sum()
    return result


def blurred_profile(
    layout: Layout, table: Table, labels: Array, clusters: int, floor: int
) -> Profile:
    """A cluster with fewer than `floor` records, or donors, has only its size."""
    numbers, cells = layout.read(table)
    donors = None if table.donors is None else np.unique_inverse(table.donors)[1]
    units = np.arange(len(labels)) if donors is None else donors
    # The outcomes seed the noise too, or correcting one would show in the difference.
    outcomes = [] if table.outcomes is None else [row_hashes(table.outcomes).view(np.int64)]
    rng = blur.secret_stream(table.points, labels, *outcomes)
    numbers, floor = blur.winsorised(numbers, donors), max(floor, blur.FEW)
    profile, sizes = layout.empty(clusters), np.bincount(labels[labels >= 0], minlength=clusters)
    profile["sizes"] = without_small(sizes, sizes.sum(), rng)
    for cluster, size in enumerate(profile["sizes"]):
        inside = labels == cluster
        _, own, shares = np.unique(units[inside], return_inverse=True, return_counts=True)
        if len(shares) < floor or not size:
            continue
        counts, true, unit = profile["counts"][cluster], cells[inside].sum(axis=0), shares.mean()
        for entry in layout.entries:
            counts[entry.cells] = without_small(true[entry.cells], size, rng, unit, unit)
        profile["count_noise"] = np.maximum(profile["count_noise"], round(unit))

        values = numbers[inside]
        by_unit = sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own)))))
        seen = by_unit @ (values == values)
        firsts = np.array([entry.cells.start for entry in layout.numbers], int)
        shown = (np.count_nonzero(seen, axis=0) >= floor) & (counts[firsts] > 0)
        counts[firsts[~shown]] = 0
        values, weight = values[:, shown], seen[:, shown].max(axis=0) / seen[:, shown].sum(axis=0)
        worth = blur.record_worth(values)
        means = blur.blurred(np.nanmean(values, axis=0)[None], weight, worth, rng)
        variances = blur.blurred_variance(np.nanvar(values, axis=0), 1 / weight, worth, rng)
        profile["means"][cluster, shown], profile["variances"][cluster, shown] = means[0], variances
    return profile

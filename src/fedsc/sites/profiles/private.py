"""A profile under differential privacy. The records are touched only through the `Budget`."""

import math
from dataclasses import dataclass

import numpy as np

from fedsc.federation.privacy import Budget
from fedsc.numerics.points import Array
from fedsc.readers import Table
from fedsc.sites.profiles.describing import without_small
from fedsc.sites.profiles.layout import Layout, Profile

_SIZES, _COUNTS = 0.06, 0.3  # shares of the budget
_OF_THE_SITE, _OF_THE_CLUSTERS = (0.08, 0.08), (0.3, 0.18)  # for means, and for deviations
_BELL = math.sqrt(math.pi / 2)  # a bell curve's standard deviation, in mean absolute deviations
_REACH = 4  # mean absolute deviations that are never clipped
_NO_GAPS = 2.5  # deviations of its noise, below which a count of gaps is taken for none


@dataclass(frozen=True)
class _Moments:
    """(bins, numbers), and the noise on their sums, all in the numbers' units."""

    means: Array
    deviations: Array  # absolute, since squares that are small beside the range would drown
    mean_noise: Array
    deviation_noise: Array


def private_profile(
    layout: Layout,
    table: Table,
    labels: Array,
    clusters: int,
    privacy: tuple[float, float],
    rng: np.random.Generator,
) -> Profile:
    """Each record's label must follow from that record and from what was released before."""
    numbers, cells = layout.read(table)
    units = np.arange(len(labels)) if table.donors is None else np.unique_inverse(table.donors)[1]
    budget, bins = Budget(*privacy, units, rng), np.where(labels < 0, clusters, labels)
    sizes = np.maximum(budget.counts(bins, clusters + 1, _SIZES)[:-1], 0)
    counts, noise = _sums(budget, cells, len(layout.entries), bins, clusters + 1, _COUNTS)
    firsts = [entry.cells.start for entry in layout.numbers]
    seen = np.maximum(counts[:, firsts], 1)

    # Noise grows with the range, so the declared one is first narrowed to where the records lie.
    ranges = [(entry.column.low, entry.column.high) for entry in layout.numbers]
    low, high = np.array(ranges, float).reshape(-1, 2).T
    total = seen.sum(axis=0)
    site = _moments(budget, numbers, low, high, 0 * bins, total[None], _OF_THE_SITE)
    spread = site.deviations[0] + site.deviation_noise / total
    reach = spread * (
        _REACH + np.log1p(total / (noise or 1))
    )  # less bias where there is less noise
    centre = np.clip(site.means[0], low, high)
    low, high = np.maximum(low, centre - reach), np.minimum(high, centre + reach)
    own = _moments(budget, numbers, low, high, bins, seen, _OF_THE_CLUSTERS)

    profile = layout.empty(clusters)
    profile["sizes"] = without_small(sizes, round(sizes.sum()), rng)
    for cluster, size in enumerate(profile["sizes"]):
        for entry in layout.entries:
            rounded = _rounded(counts[cluster, entry.cells], noise, size, rng)
            profile["counts"][cluster, entry.cells] = rounded
    shown = profile["counts"][:, firsts] > 0
    typical = (own.deviations * seen).sum(axis=0) / total
    return profile | {
        "means": shown * own.means[:-1],
        "variances": shown * (_BELL * own.deviations[:-1]) ** 2,
        "count_noise": np.array([noise], float),
        "sum_noise": np.hypot(own.mean_noise, noise * abs(centre - (low + high) / 2)),
        "square_noise": 2 * _BELL**2 * typical * own.deviation_noise,
    }


def _sums(
    budget: Budget, rows: Array, columns: int, bins: Array, n_bins: int, share: float
) -> tuple[Array, float]:
    """Of rows to which each column adds a length of up to 1, and the noise on them."""
    if not columns:
        return np.zeros((n_bins, 0)), 0
    length = math.sqrt(columns)
    noisy = budget.sums(lambda part: rows[part] / length, bins, n_bins, share)
    return noisy * length, budget.deviation(share) * length


def _moments(
    budget: Budget,
    numbers: Array,
    low: Array,
    high: Array,
    bins: Array,
    seen: Array,
    shares: tuple[float, float],
) -> _Moments:
    middle, half, where = (low + high) / 2, (high - low) / 2, (len(low), bins, len(seen))
    scaled = (np.clip(numbers, low, high) - middle) / half
    totals, mean_noise = _sums(budget, np.nan_to_num(scaled), *where, shares[0])
    means = np.clip(totals / seen, -2, 2)  # held to the range, they would pool to a biased mean
    distances = np.nan_to_num(np.minimum(abs(scaled - np.clip(means, -1, 1)[bins]), 1))
    totals, deviation_noise = _sums(budget, distances, *where, shares[1])
    deviations = half * np.clip(totals / seen, 0, 1)
    return _Moments(middle + half * means, deviations, half * mean_noise, half * deviation_noise)


def _rounded(counts: Array, noise: float, size: int, rng: np.random.Generator) -> Array:
    """A column's noisy counts, of which the last is of gaps, as shares of the cluster's size."""
    least = noise * np.append(np.ones(len(counts) - 1), _NO_GAPS)
    clear = np.where(counts > least, counts, 0)  # or noise alone would fill empty cells
    return without_small(clear * size / clear.sum(), size, rng) if clear.any() else clear

"""On the device: pieces and their means under differential privacy.

The records are touched only through `Rows` and bins that are handed to the `Budget`. Every choice
here, of shapes too, rests on the settings and on what the budget has released.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedsc.federation.messages import Upload
from fedsc.federation.privacy import Budget, Rows, deviation
from fedsc.methods.fed_sc_plus.kinds import bounded
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.uploads import LINK_LEVELS, empty_upload, typed
from fedsc.numerics.points import UNASSIGNED, Array, Points, squared_lengths, unit_rows

# Shares of the budget. A table's spreads are paid for out of the search.
_SIZE, _CENTRE, _SPREAD, _SEARCH, _MEANS, _SIZES, _LINKS = 0.01, 0.04, 0.08, 0.5, 0.35, 0.04, 0.06
_MOST_PIECES = 36
_NOISE_SHARE = 0.7  # of a record's length, that the noise on a piece's mean may reach
_CLEAR_COUNT = 8  # deviations of the noise on a size
_BLOCK = 1024
_STEPS = 6
_FIRST = 4
_WIENER = 1
_SPLIT = 0.3


def piece_size(settings: FedSCPlusSettings, width: int) -> float:
    """The records, or donors, that a piece needs for its mean to stand clear of the noise."""
    assert settings.epsilon is not None
    on_mean, on_size = (deviation(settings.epsilon, settings.delta, s) for s in (_MEANS, _SIZES))
    wanted = on_mean * math.sqrt(width) / _NOISE_SHARE
    return max(wanted, _CLEAR_COUNT * on_size, 2 * settings.min_cluster_size)


def private_upload(
    points: Points, budget: Budget, settings: FedSCPlusSettings, rng: np.random.Generator
) -> tuple[Upload, Array]:
    """The upload, and each record's piece, which stays."""
    width, together = points.shape[1], np.zeros(points.shape[0], np.int64)
    size = float(budget.counts(together, 1, _SIZE)[0])
    if size < max(settings.min_cluster_size, 3 * budget.deviation(_SIZE)):
        return empty_upload(width, settings.kind, private=True), together + UNASSIGNED

    def plain(part: slice) -> Array:
        return bounded(points[part], settings.kind, settings.bounds)

    centre, scale = _frame(plain, together, size, budget, settings.kind == "table")

    def rows(part: slice) -> Array:
        return (plain(part) - centre) / scale

    if points.shape[0] * width < 2**25:
        rows = rows(slice(None)).__getitem__
    count = int(np.clip(size / piece_size(settings, width), 1, _MOST_PIECES))
    centres = _search(rows, together, size, count, budget, rng)
    first, second = centres.nearest(rows, len(together))
    count = len(centres.places)
    sizes = budget.counts(first, count, _SIZES)
    sums = budget.sums(rows, first, count, _MEANS)
    upper = np.triu_indices(count)
    pair_numbers = np.zeros((count, count), int)
    pair_numbers[upper] = pair_numbers.T[upper] = np.arange(len(upper[0]))
    ties = budget.counts(pair_numbers[first, second], len(upper[0]), _LINKS)[pair_numbers]

    kept = sizes >= max(settings.min_cluster_size, 2 * budget.deviation(_SIZES), piece_size(settings, width) / 4)
    if not kept.any():
        return empty_upload(width, settings.kind, private=True), together + UNASSIGNED
    means = _denoised(sums[kept], budget.deviation(_MEANS)) / sizes[kept, None]
    ties = np.where(ties > 2 * budget.deviation(_LINKS), ties, 0)[np.ix_(kept, kept)]
    shares = ties / np.maximum(np.add.outer(sizes[kept], sizes[kept]), 1)
    np.fill_diagonal(shares, 0)
    upload = typed(
        **_in_upload_terms(means, centre, scale, settings),
        owners=np.arange(len(means)),
        sizes=np.round(sizes[kept]),
        links=np.round(np.minimum(shares, 1) * LINK_LEVELS),
    )
    return upload, Centres(centres.places[kept], centres.noise[kept]).nearest(rows, len(together))[0]


def _frame(plain: Rows, together: Array, size: float, budget: Budget, table: bool) -> tuple[Array, Array]:
    """A centre and scales that bring a typical record to a length of 1, so that little is wasted."""
    centre = budget.sums(plain, together, 1, _CENTRE)[0] / size
    width, noise = len(centre), budget.deviation(_CENTRE) / size
    if not table:  # the records have length 1
        squared_radius = 1 - centre @ centre + 2 * width * noise**2
        return centre, np.full(width, math.sqrt(np.clip(squared_radius, 0.05, 2)))
    # Absolute deviations, since small squares would drown in the noise.
    spread = budget.sums(lambda part: np.abs(plain(part) - centre), together, 1, _SPREAD)[0] / size
    spread = 1.25 * np.maximum(spread, 0) + budget.deviation(_SPREAD) / size
    return centre, spread * math.sqrt(width)


@dataclass(frozen=True)
class Centres:
    places: Array
    noise: Array  # the squared length that noise adds to each, on average

    def nearest(self, rows: Rows, size: int) -> tuple[Array, Array]:
        """Each record's closest centre, and the next."""
        halves = (squared_lengths(self.places) - self.noise) / 2
        parts = [slice(start, start + _BLOCK) for start in range(0, max(size, 1), _BLOCK)]
        order = np.vstack([np.argsort(halves - rows(p) @ self.places.T)[:, :2] for p in parts])
        return order[:, 0], order[:, -1]


def _search(rows: Rows, together: Array, size: float, count: int, budget: Budget, rng) -> Centres:
    """Lloyd's steps from a few random directions, splitting the largest pieces on the way."""
    width = rows(slice(0)).shape[1]
    counts = np.round(np.geomspace(min(_FIRST, count), count, _STEPS - 1)).astype(int).tolist()
    counts.append(count)
    shares = np.array(counts) ** _POW
    shares = shares / shares.sum() * (budget.left - _MEANS - _SIZES - _LINKS)
    centres = Centres(unit_rows(rng.standard_normal((counts[0], width))), np.zeros(counts[0]))
    for share, following in zip(shares, [*counts[1:], count], strict=True):
        bins, n = centres.nearest(rows, len(together))[0], len(centres.places)
        for_sizes = share / (1 + math.sqrt(width))
        sizes = budget.counts(bins, n, for_sizes)
        sums = budget.sums(rows, bins, n, share - for_sizes)
        sigma = budget.deviation(share - for_sizes)
        kept = (sizes > size / (4 * following)) | (sizes == sizes.max())
        sizes = np.maximum(sizes[kept], 1)
        places, noise = _denoised(sums[kept], sigma, True)
        places, noise = places / sizes[:, None], noise / sizes**2
        places, noise, sizes = list(places), list(noise), list(sizes)
        while len(places) < following:
            big = int(np.argmax(sizes))
            step = rng.standard_normal(len(places)) @ np.array(places) if _SPLIT else rng.standard_normal(width)
            step = step + rng.standard_normal(width) * np.linalg.norm(step) / math.sqrt(width) * _SPLIT
            step -= places[big] * (step @ places[big]) / (places[big] @ places[big]) * (width > 1)
            step *= 1e-3 / np.linalg.norm(step)
            sizes[big] /= 2
            places += [places[big] - step]
            places[big] = places[big] + step
            noise.append(noise[big])
            sizes.append(sizes[big])
        centres = Centres(np.array(places), np.array(noise))
    return centres

_POW = 1.0


def _denoised(sums, sigma, both=False):
    if not _WIENER:
        return (sums, sums.shape[1] * sigma**2 + 0 * sums[:, 0]) if both else sums
    power = np.mean(sums**2, axis=0)
    gains = np.maximum(1 - sigma**2 / power, 0)
    if not both:
        return sums * (gains if _WIENER > 1 else 1)
    return sums * gains, np.full(len(sums), sigma**2 * np.sum(gains**2) * _NB)

_NB = 1


def _in_upload_terms(means: Array, centre: Array, scale: Array, settings: FedSCPlusSettings) -> dict[str, Array]:
    root = math.sqrt(len(centre))
    if settings.kind == "signal":
        means = centre + means * scale
        return {"vectors": means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1)}
    if settings.bounds is not None:
        low, high = np.array(settings.bounds).T
        unit = (high - low) / 2 * root
        centre, scale = (low + high) / 2 + centre * unit, scale * unit
    return {"vectors": means * root, "centre": centre, "spread": scale / root}

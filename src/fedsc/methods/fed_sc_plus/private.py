"""On the device: pieces and their means under differential privacy.

The records are touched only through `Rows` and bins that are handed to the `Budget`. Every choice
here, of shapes too, rests on the settings and on what the budget has released.
"""

import math

import numpy as np

from fedsc.federation.messages import Upload
from fedsc.federation.privacy import Budget, Rows, deviation
from fedsc.methods.fed_sc_plus.kinds import bounded
from fedsc.methods.fed_sc_plus.private_search import Centres, search
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.uploads import LINK_LEVELS, empty_upload, typed
from fedsc.numerics.points import UNASSIGNED, Array, Points

# Shares of the budget. The search takes what is left.
_SIZE, _CENTRE, _SPREAD, _MEANS, _SIZES, _LINKS = 0.01, 0.04, 0.08, 0.35, 0.04, 0.06
_MOST_PIECES = 24
_NOISE_SHARE = 0.7  # of a record's length, that the noise on a piece's mean may reach
_CLEAR_COUNT = 8  # deviations of the noise on a size
_MOST_HELD = 2**25  # values; of more, each pass makes its rows again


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
    width, floor = points.shape[1], settings.min_cluster_size
    nothing = empty_upload(width, settings.kind, private=True), np.full(budget.records, UNASSIGNED)
    size = float(budget.counts(np.zeros(budget.records, int), 1, _SIZE)[0])
    if not width or size < max(floor, 3 * budget.deviation(_SIZE)):
        return nothing

    def plain(part: slice) -> Array:
        return bounded(points[part], settings.kind, settings.bounds)

    centre, scale = _frame(plain, size, budget, settings.kind == "table")

    def framed(part: slice) -> Array:
        return (plain(part) - centre) / scale

    rows: Rows = framed(slice(None)).__getitem__ if budget.records * width < _MOST_HELD else framed
    wanted = piece_size(settings, width)
    count = int(np.clip(size / wanted, 1, _MOST_PIECES))
    centres = search(rows, size, count, budget, budget.left - _MEANS - _SIZES - _LINKS, rng)
    first, second = centres.nearest(rows, budget.records)
    sizes = budget.counts(first, count, _SIZES)
    sums = budget.sums(rows, first, count, _MEANS)
    ties = _ties(first, second, count, budget)

    kept = sizes >= max(floor, wanted / 4)
    if not kept.any():
        return nothing
    sizes = sizes[kept]
    shares = ties[np.ix_(kept, kept)] / np.add.outer(sizes, sizes)
    upload = typed(
        **_in_upload_terms(sums[kept] / sizes[:, None], centre, scale, settings),
        owners=np.arange(len(sizes)),
        sizes=np.round(sizes),
        links=np.round(np.minimum(shares, 1) * LINK_LEVELS),
    )
    remaining = Centres(centres.places[kept], centres.noise[kept])
    return upload, remaining.nearest(rows, budget.records)[0]


def _frame(plain: Rows, size: float, budget: Budget, table: bool) -> tuple[Array, Array]:
    """A centre and scales that bring a typical record to a length of 1, to waste little."""
    together = np.zeros(budget.records, int)
    centre = budget.sums(plain, together, 1, _CENTRE)[0] / size
    width, noise = len(centre), budget.deviation(_CENTRE) / size
    if not table:  # the records have length 1
        squared_radius = 1 - centre @ centre + 2 * width * noise**2
        return centre, np.full(width, math.sqrt(np.clip(squared_radius, 0.05, 2)))
    # Absolute deviations, since small squares would drown in the noise.
    spread = budget.sums(lambda part: np.abs(plain(part) - centre), together, 1, _SPREAD)[0] / size
    spread = 1.25 * np.maximum(spread, 0) + budget.deviation(_SPREAD) / size
    return centre, spread * math.sqrt(width)


def _ties(first: Array, second: Array, count: int, budget: Budget) -> Array:
    """How many records lie between each two pieces, where that stands clear of the noise."""
    upper = np.triu_indices(count)
    pairs = np.zeros((count, count), int)
    pairs[upper] = pairs.T[upper] = np.arange(len(upper[0]))
    ties = budget.counts(pairs[first, second], len(upper[0]), _LINKS)[pairs]
    np.fill_diagonal(ties, 0)
    return np.where(ties > 2 * budget.deviation(_LINKS), ties, 0)


def _in_upload_terms(
    means: Array, centre: Array, scale: Array, settings: FedSCPlusSettings
) -> dict[str, Array]:
    root = math.sqrt(len(centre))
    if settings.kind == "signal":
        means = centre + means * scale
        return {"vectors": means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1)}
    if settings.bounds is not None:
        low, high = np.array(settings.bounds).T
        unit = (high - low) / 2 * root
        centre, scale = (low + high) / 2 + centre * unit, scale * unit
    return {"vectors": means * root, "centre": centre, "spread": scale / root}

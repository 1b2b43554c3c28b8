"""What the server adds to every reply, beyond what labels a record."""

from dataclasses import replace

import numpy as np

from fedsc.findings.small_cells import is_few
from fedsc.methods.fed_sc_plus import series
from fedsc.methods.fed_sc_plus.model import published
from fedsc.methods.fed_sc_plus.pool import Pool
from fedsc.numerics.points import Array
from fedsc.numerics.standardising import weighted_mean
from fedsc.numerics.threads import use_threads
from fedsc.sites.describing import describes_features
from fedsc.sites.embedding import shared_centres
from fedsc.sites.study import Study
from fedsc.verdict.clustering import Clustering

_MARGIN = 2  # standard deviations beyond the farthest piece; no cluster's quartile lies past that


def additions(study: Study, found: Clustering) -> dict[str, Array]:
    """Nothing if the sites are to see only labels."""
    if not (model := published(found.state)):
        return {}
    arrays = shared_centres(model, found.pool.settings)
    if study.epsilon:
        return arrays
    if study.kind in ("table", "embedding") and describes_features(study):
        arrays["ranges"] = _ranges(study, found)
    return arrays | _series(found) if study.is_table else arrays


def few_people(pool: Pool, labels: Array) -> Array:
    """For each cluster of the pool's pieces, whether it may rest on fewer than 5 people.

    That takes a floor below 5. A site's pieces may have the same donors, so its largest counts.
    """
    largest = np.zeros((labels.max() + 1, len(pool.uploads)))
    np.maximum.at(largest, (labels, pool.devices), pool.sizes)
    return is_few(largest.sum(axis=1))


def _series(found: Clustering) -> dict[str, Array]:
    pool = replace(found.pool, means=found.means.astype(np.float32))
    with use_threads(1):
        mixtures = series.fit_series(pool, found.labels, int(found.state["seed"][0]))
        safe = {n: each for n, each in mixtures.items() if not few_people(pool, each.labels).any()}
        return series.as_arrays(safe, pool, int(found.labels.max()) + 1) if safe else {}


def _ranges(study: Study, found: Clustering) -> Array:
    """(numbers, 2): where each feature's quartiles can lie, in its own unit, with room to spare."""
    uploads = [upload for upload in found.uploads.values() if len(upload["sizes"])]
    pool = Pool.of(uploads, found.pool.settings, found.pool.tuning)  # with the odd sites
    centres, spreads = (np.nan_to_num(each.astype(float)) for each in pool.measured_moments)
    weights = pool.totals[:, None] * ~np.isnan(pool.measured_moments[0])
    offsets = centres - weighted_mean(centres, weights)
    margins = _MARGIN * np.sqrt(weighted_mean(spreads**2 + offsets**2, weights))
    means = pool.measured_means.astype(float)
    ends = np.column_stack((np.fmin.reduce(means) - margins, np.fmax.reduce(means) + margins))

    ranges = []
    for column, span in study.columns.spans():
        if not column.levels:
            own = ends[span.start].clip(0) if column.transform == "sqrt" else ends[span.start]
            with np.errstate(over="ignore"):
                low, high = column.restored(own)
            declared = [column.low, column.high] if study.preprocess == "none" else [None, None]
            lowest, highest = np.array(declared, float)
            low, high = np.fmax(low, lowest), np.fmin(high, highest)
            # The uploads say nothing of a feature that is constant, or that few people have.
            ranges.append((low, high) if -np.inf < low < high < np.inf else (0, 0))
    return np.array(ranges, float).reshape(-1, 2)

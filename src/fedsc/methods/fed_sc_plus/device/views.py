"""On the device: how its records are compared with each other, and what is said of a piece.

Both depend on the kind of data, and a *view* holds them. Each view has:

    coordinates         the records in a space where similar ones have a large cosine,
                        (n_records, n_coordinates)
    graph(coordinates)  the graph of those rows, or of a sample of them
    describe(blur)      the upload's fields that describe the pieces. The `Blur` knows each
                        record's piece, and adds the noise to each sum.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from fedsc.federation.blur import Blur, record_worth, winsorised
from fedsc.federation.pieces import LOWEST_FLOOR
from fedsc.methods.fed_sc_plus.columns import (
    column_features,
    level_columns,
    log_cofactors,
    logged,
)
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.tuning import Tuning
from fedsc.methods.fed_sc_plus.uploads import MOST_AXES, POINTS_PER_VECTOR, within_unit_length
from fedsc.numerics.graphs import coefficient_graph, neighbour_graph
from fedsc.numerics.lasso import self_expression
from fedsc.numerics.neighbours import nearest_neighbours
from fedsc.numerics.points import Array, Graph, Points, dense, unit_rows
from fedsc.numerics.standardising import (
    Standardised,
    few_valued,
    homogeneous,
    moments,
    reciprocal,
    weighted_mean,
)
from fedsc.numerics.whitening import RowCentred, leading_coordinates, root_coordinates

_MOST_IN_DOUBLE = 256  # up to this many features, double precision costs next to nothing
_MOST_DENSE_WEIGHTS = 1000  # records; dense weights are quicker to scale, sparse ones to apply
_JITTER = 1e-4  # so that equal records do not all pick the same neighbours

# Signals are two-sided if, for over `_OPPOSED_SHARE` of some probed records, the most opposite
# record has a cosine at least `_AS_CLOSE` times as large as the most similar one.
_PROBED_RECORDS = 40
_AS_CLOSE = 0.95
_OPPOSED_SHARE = 0.25


class SignalView:
    """The view of signals. A class is a cone or a subspace, so a record is a sum of others.

    Args:
        unit: The distinct records, each of length 1, (n_records, n_features).
        donors: Each one's donor, (n_records,), if there are donors.
        tuning: The tuning values.
    """

    def __init__(self, unit: Points, donors: Array | None, tuning: Tuning) -> None:
        self.unit = unit.astype(np.float64) if unit.shape[1] <= _MOST_IN_DOUBLE else unit
        self.donors = donors
        self.tuning = tuning
        self.centred = RowCentred.of(self.unit)
        self.coordinates = root_coordinates(self.centred)

    def graph(self, coordinates: Array) -> Graph:
        """Join each record to those of which an elastic net makes it a positive sum."""
        coefficients = self_expression(
            coordinates, self.tuning.gamma, l1_ratio=self.tuning.l1_ratio, positive=True
        )
        # Unscaled coefficients leave an outlier only weakly tied.
        return coefficient_graph(coefficients, normalize=False)

    def describe(self, blur: Blur) -> dict[str, Array]:
        """Describe each piece by its principal axes if they are needed, or else by its mean."""
        if self._is_two_sided():
            return self._describe_by_axes(blur)
        return self._describe_by_means(blur)

    def _describe_by_axes(self, blur: Blur) -> dict[str, Array]:
        records = winsorised(self.unit, self.donors)
        n_axes = np.minimum(blur.sizes // POINTS_PER_VECTOR, MOST_AXES)
        vectors, owners = blur.axes(records, n_axes, record_worth(records))
        return {"vectors": within_unit_length(vectors), "owners": owners, "two_sided": np.ones(1)}

    def _describe_by_means(self, blur: Blur) -> dict[str, Array]:
        # Clipping leaves a record's mean and length nearly as they were.
        rows = replace(self.centred, points=winsorised(self.centred.points, self.donors))
        worth = record_worth(rows.points) * np.median(rows.scales)

        weights = blur.weights
        if weights.shape[1] <= _MOST_DENSE_WEIGHTS:
            weights = dense(weights)
        means = blur.means(rows.combined(weights.astype(self.unit.dtype)), worth)
        return {"vectors": within_unit_length(means), "owners": np.arange(len(means))}

    def _is_two_sided(self) -> bool:
        """Whether the records may fill subspaces, once the direction that they share is set aside.

        In a subspace, the record at the smallest angle to a line is as often opposite as alongside.
        """
        n_records, dtype = self.unit.shape[0], self.unit.dtype
        total = self.centred.combined(np.ones((1, n_records), dtype))
        along_shared = self.centred.times(unit_rows(total, dtype).T)[:, 0]

        probes = np.arange(0, n_records, math.ceil(n_records / _PROBED_RECORDS))
        cosines = self.centred.cosines(probes) - np.outer(along_shared, along_shared[probes])
        cosines /= np.sqrt(np.maximum(1 - along_shared**2, 1e-6))[:, None]
        cosines[probes, np.arange(len(probes))] = 0

        has_opposite = -cosines.min(axis=0) > _AS_CLOSE * cosines.max(axis=0)
        return bool(np.mean(has_opposite) > _OPPOSED_SHARE)


class FeatureView:
    """The view of counts, tables and embeddings: scaled features, cut to their principal axes.

    Args:
        records: The distinct records, normalised, (n_records, n_features).
        donors: Each one's donor, (n_records,), if there are donors.
        settings: The study's settings.
        tuning: The tuning values.
    """

    def __init__(
        self, records: Points, donors: Array | None, settings: FedSCPlusSettings, tuning: Tuning
    ) -> None:
        self.settings = settings
        self.tuning = tuning
        self.unclipped = records
        self.records = winsorised(records, donors)
        self.cofactors = np.zeros(records.shape[1])
        if settings.recipe.tabular:
            self.records = dense(self.records)
            self.cofactors = log_cofactors(self.records, tuning.most_skewness)
        self.coordinates = self._coordinates()

    def _coordinates(self) -> Array:
        values = logged(self.records, self.cofactors)
        centre, spread = moments(values)
        # Unscaled, two levels lie as far apart as two standardised numbers typically do.
        is_level = level_columns(self.settings.levels, len(spread))
        scales = np.where(is_level, 1, self.settings.recipe.scales(spread))

        standardised = Standardised.of(values, centre, scales)
        places = leading_coordinates(standardised, self.tuning.device_axes)
        places += _JITTER * np.random.default_rng(0).standard_normal(places.shape, np.float32)

        # On a large device, the distance from the centre counts for more. A rare class's piece then
        # does not take in records that only share its direction.
        height = self.tuning.device_height.at(len(places))
        return unit_rows(homogeneous(places, height), np.float32)

    def graph(self, coordinates: Array) -> Graph:
        """Join each record to its nearest neighbours."""
        neighbours, cosines = nearest_neighbours(coordinates, self.tuning.neighbours, positive=True)
        return neighbour_graph(neighbours, cosines)

    def describe(self, blur: Blur) -> dict[str, Array]:
        """Describe each piece by its mean, and in skewed columns by its mean logarithm too."""
        features = column_features(self.settings.levels, self.records.shape[1])
        fields = _Moments.of(self.records, blur, features).upload_fields(blur.sizes)
        fields["owners"] = np.arange(len(blur.sizes))
        if self.settings.recipe.tabular:
            # Where the clipping left a column constant, its type must not show what was clipped.
            varies = record_worth(self.records) > 0
            fields["discrete"] = few_valued(np.where(varies, dense(self.unclipped), self.records))

        skewed = self.cofactors > 0
        if skewed.any():
            values = logged(self.records[:, skewed], self.cofactors[skewed])
            logs = _Moments.of(values, blur, features=np.arange(values.shape[1]))
            fields["cofactors"] = self.cofactors
            fields["logs"] = logs.means
            fields["log_variance"] = logs.within
        return fields


View = SignalView | FeatureView


@dataclass(frozen=True)
class _Moments:
    """The blurred moments of a device's pieces.

    Attributes:
        means: Each piece's mean, or 0 where it is withheld, (n_pieces, n_columns).
        seen: The share of a piece's records that have a value, or 0 where so few have one that
            the mean is withheld, (n_pieces, n_columns).
        within: Each column's variance about the pieces' means, (n_columns,).
    """

    means: Array
    seen: Array
    within: Array

    @classmethod
    def of(cls, records: Points, blur: Blur, features: Array) -> Self:
        """Sum the records, (n_records, n_columns), by piece.

        `features` says which columns are one feature, and so are missing together, (n_columns,).
        """
        sizes = blur.sizes[:, None]
        worth = record_worth(records)
        offset = np.zeros(len(features))
        seen = np.ones((len(sizes), len(features)))
        if not sparse.issparse(records):
            # Less its lowest value, a constant column comes out exactly.
            offset = np.nan_to_num(np.fmin.reduce(records), copy=False).astype(np.float64)
            records = records - offset
            missing = np.isnan(records)
            if missing.any():
                seen = 1 - blur.weights @ missing
                records[missing] = 0
        n_values = seen * sizes  # whole numbers, but for rounding
        seen[n_values <= LOWEST_FLOOR - 0.5] = 0  # a mean of so few values is withheld

        per_value = reciprocal(seen)
        means = dense(blur.weights @ records) * per_value
        mean_squares = dense(blur.weights @ records**2) * per_value
        counts = sizes * seen
        within = weighted_mean(mean_squares - means**2, counts)

        blurred_within = blur.variance(within, counts.sum(axis=0), worth)
        blurred_seen = _blurred_shares(seen, blur, features)
        blurred_means = blur.means(means, worth * per_value) + offset
        is_sent = seen > 0
        return cls(blurred_means * is_sent, blurred_seen * is_sent, blurred_within)

    def upload_fields(self, sizes: Array) -> dict[str, Array]:
        """Return the means in the device's standard units, which float32 holds at any offset.

        The centre and the spread follow from the blurred pieces, and so tell nothing more.
        """
        counts = sizes[:, None] * self.seen
        centre = weighted_mean(self.means, counts)
        deviations = (self.means - centre) * (self.seen > 0)
        spread = np.sqrt(weighted_mean(deviations**2, counts) + self.within)

        fields = {"vectors": deviations * reciprocal(spread), "centre": centre, "spread": spread}
        if (self.seen < 1).any():
            fields["seen"] = self.seen
        return fields


def _blurred_shares(seen: Array, blur: Blur, features: Array) -> Array:
    """Blur the shares of the pieces that have a value, in the columns where any is missing."""
    # One draw for all of a category's levels, or they could be averaged.
    n_features = features[-1] + 1
    miscounts = blur.means(np.zeros((len(seen), n_features)), 1.0)[:, features]
    has_missing = (seen < 1).any(axis=0)
    return np.clip(seen + miscounts * has_missing, 1 / blur.sizes[:, None], 1)

"""The statistics of a Table 1: pooled means, standardised differences and intervals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtrit

from fedsc.numerics.points import Array

_QUANTILE = 0.975
_CLEAR = 3  # deviations of its noise, that a variance must exceed to be shown


@dataclass(frozen=True)
class Summary:
    """Of one number, or one level as 0 and 1, in several groups. Pooling groups is adding."""

    sums: Array  # (5, ...): n, Σx, Σx², and the variances of the noise on the last two
    origin: float  # what x is measured from, so that its squares lose no digits

    @classmethod
    def of(
        cls, n: Array, mean: Array, variance: Array, noise: Array, square_noise: Array | float
    ) -> Self:
        origin = float(mean.flat[n.argmax()])
        x, present = mean - origin, n > 0
        parts = n, n * x, n * (variance + x**2), present * noise, present * square_noise
        return cls(np.stack(parts).astype(float), origin)

    def with_margins(self) -> "Summary":
        """A last row for all clusters, and a last column for all sites."""
        return Summary(with_total(with_total(self.sums, 1), 2), self.origin)

    def over_sites(self) -> "Summary":
        """For each cluster, and last for all."""
        return Summary(self.with_margins().sums[..., -1], self.origin)

    @cached_property
    def n(self) -> Array:
        return self.sums[0].astype(np.int64)

    @cached_property
    def mean(self) -> Array:
        return self.origin + self.sums[1] / self._size

    @cached_property
    def count(self) -> Array:
        """Of a level."""
        return np.rint(self.origin * self.sums[0] + self.sums[1]).astype(np.int64)

    @cached_property
    def sd(self) -> Array:
        """NaN where noise drowns it."""
        clear = self._variance >= _CLEAR * self._variance_noise
        return np.sqrt(np.where(clear, self._variance, np.nan))

    @cached_property
    def noise(self) -> Array:
        """What the noise on the mean stays within, 19 times in 20."""
        return ndtri(_QUANTILE) * np.sqrt(self.sums[3]) / self._size

    def differences(self) -> Array:
        """Each cluster's standardised mean difference from all the others, after `over_sites`."""
        own = Summary(self.sums[:, :-1], self.origin)
        rest = Summary(self.sums[:, -1:] - own.sums, self.origin)
        spread = np.sqrt((own._variance + rest._variance) / 2)
        gaps = np.where(abs(gaps := own.mean - rest.mean) < 1e-12 * abs(own.mean), 0, gaps)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(gaps == 0, 0, gaps / spread)

    def estimates(self, is_rate: bool) -> tuple[Array, Array, Array]:
        """A percentage with Wilson's 95% interval, or a mean with Student's, widened for noise."""
        n, z, noise = self._size, ndtri(_QUANTILE), self.noise
        if not is_rate:
            half = np.hypot(stdtrit(n - 1, _QUANTILE) * np.sqrt(self._variance / n), noise)
            return self.mean, self.mean - half, self.mean + half
        rate, shrink = self.count / n, 1 + z**2 / n
        centre = (rate + z**2 / (2 * n)) / shrink
        half = np.hypot(z * np.sqrt(rate * (1 - rate) / n + z**2 / (4 * n**2)) / shrink, noise)
        return 100 * rate, 100 * np.maximum(centre - half, 0), 100 * np.minimum(centre + half, 1)

    @cached_property
    def _size(self) -> Array:
        return np.where(self.sums[0] > 1, self.sums[0], np.nan)

    @cached_property
    def _variance(self) -> Array:
        variance = (self.sums[2] - self.sums[1] ** 2 / self._size) / (self._size - 1)
        return np.maximum(variance, self._variance_noise)

    @cached_property
    def _variance_noise(self) -> Array:
        return np.sqrt(np.maximum(self.sums[4], 0)) / self._size


@dataclass(frozen=True)
class Variable:
    name: str
    unit: str
    is_outcome: bool
    missing: Array  # (clusters, sites)
    levels: dict[str, Summary]  # each (clusters, sites); a number has the one level ""

    @cached_property
    def by_cluster(self) -> dict[str, Summary]:
        return {level: summary.over_sites() for level, summary in self.levels.items()}

    @property
    def missing_by_cluster(self) -> Array:
        return with_total(self.missing.sum(axis=1), 0)


@dataclass(frozen=True)
class Table1:
    sites: list[str]
    sizes: Array  # (clusters, sites)
    variables: list[Variable]


def with_total(array: Array, axis: int) -> Array:
    return np.concatenate((array, array.sum(axis=axis, keepdims=True)), axis=axis)

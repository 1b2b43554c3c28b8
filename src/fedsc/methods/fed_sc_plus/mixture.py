"""On the server: a mixture model, fitted to the pieces' sums.

Within a class, numbers are independent Gaussians and categories multinomials. Each device has its
own class shares and, if asked for, a shift. All of a piece's records share one responsibility, so
their mean log-likelihood follows from its moments (Verbeek, Nunnink and Vlassis, 2006).
"""

from dataclasses import dataclass

import numpy as np

from fedsc.methods.fed_sc_plus.columns import column_features
from fedsc.methods.fed_sc_plus.pool import Projection
from fedsc.numerics.diffusion import members
from fedsc.numerics.kmeans import kmeans
from fedsc.numerics.points import Array

_MOST_STEPS = 60
_TOLERANCE = 1e-4  # of the mean log-likelihood
_LEAST_VARIANCE = 1e-3  # of a standardised feature
_LEAST_CHANCE = 1e-3  # of a level, in the prior
_MOST_WORK = 10**6  # pieces times classes times starts


@dataclass(frozen=True)
class Mixture:
    """A value z adds curvature × z² + slope × z + constant to a class's log-likelihood."""

    curvatures: Array  # (classes, axes)
    slopes: Array
    constants: Array
    shares: Array  # (devices, classes)
    shifts: Array  # (devices, axes)
    labels: Array  # of the pieces
    likelihood: float  # the mean log-likelihood of a record


class MixtureFitter:
    def __init__(self, projection: Projection) -> None:
        pool, squares, levels = projection.pool, projection.axes**2, projection.levels
        self.tuning, self.devices, self.weights = pool.tuning, pool.devices, pool.weights[:, None]
        self.numbers, self.by_device = projection.numbers, members(pool.devices)
        self.seen = np.broadcast_to(pool.seen @ squares, projection.points.shape)
        self.means = (projection.points / np.maximum(self.seen, 1e-9)).astype(np.float64)
        # A whole number stands for an interval, or a class of one value would be infinitely likely.
        rounding = pool.discrete * pool.scaling["factors"] ** 2 / 12
        self.within = ((pool.within + rounding) @ squares)[pool.devices]
        self.unshifted = np.zeros((self.devices[-1] + 1, len(self.numbers)))
        self.chances = np.clip(pool.scaling["centre"][levels], 0, 1)
        features = column_features(pool.settings.levels, len(squares))[levels]
        self.siblings = (features[:, None] == features).astype(np.float64)

    def fit(
        self,
        count: int,
        shifts: Array | None,
        guesses: list[tuple[Array, Array | None]],
        rng: np.random.Generator,
    ) -> Mixture:
        """The likeliest of EM from k-means, and from `guesses` at the labels and shifts.

        With `shifts`, those are where k-means starts, and they are fitted too.
        """
        first = self.unshifted if shifts is None else shifts
        points = (self.means - first[self.devices]) * self.seen
        starts = np.clip(_MOST_WORK // (len(points) * count), 1, self.tuning.starts)
        guesses = [*((kmeans(points, count, rng, 1)[0], first) for _ in range(starts)), *guesses]
        runs = [
            self._run(np.eye(count)[labels], first if moved is None else moved, shifts is not None)
            for labels, moved in guesses
        ]
        return max(runs, key=lambda run: (len(np.unique(run.labels)), run.likelihood))

    def refine(self, labels: Array, shifts: Array | None) -> Mixture:
        """EM from these labels alone."""
        first = self.unshifted if shifts is None else shifts
        return self._run(np.eye(labels.max() + 1)[labels], first, shifts is not None)

    def _run(self, responsibilities: Array, shifts: Array, shifting: bool) -> Mixture:
        likelihood, moved = -np.inf, shifts
        for _ in range(_MOST_STEPS):
            shifts, before = moved, likelihood
            means = self.means - shifts[self.devices]
            sums, squares = self.seen * means, self.seen * (means**2 + self.within)
            *terms, shares = self._m_step(responsibilities * self.weights, sums, squares)
            responsibilities, likelihood = self._e_step(terms, shares, sums, squares)
            if abs(likelihood - before) < _TOLERANCE:
                break
            if shifting:
                moved = self._shifts(responsibilities, *terms[:2])
        curvatures, slopes, constants = terms
        labels = responsibilities.argmax(axis=1)
        return Mixture(curvatures, slopes, constants, shares, shifts, labels, likelihood)

    def _m_step(self, masses: Array, sums: Array, squares: Array) -> tuple[Array, ...]:
        counts = masses.T @ self.seen + 1e-9
        means = masses.T @ sums / counts
        variances = np.maximum(masses.T @ squares / counts - means**2, 0)
        common, pull = np.average(variances, axis=0, weights=counts), self.tuning.variance_pooling
        variances = (1 - pull) * variances + pull * common + _LEAST_VARIANCE
        curvatures, slopes = -0.5 / variances, means / variances
        constants = -0.5 * (means * slopes + np.log(variances))

        levels = ~self.numbers  # their values are 0 or 1, less the level's chance over all
        tallies = np.maximum(counts[:, levels] * (means[:, levels] + self.chances), 0)
        tallies += (self.chances + _LEAST_CHANCE) * self.siblings.sum(axis=0)
        logs = np.log(tallies / (tallies @ self.siblings))
        curvatures[:, levels], slopes[:, levels], constants[:, levels] = (
            0,
            logs,
            logs * self.chances,
        )

        shares = self.by_device @ masses
        overall = shares.sum(axis=0) + 1
        shares += overall / overall.mean()  # as if each device had a record more of each class
        return curvatures, slopes, constants, shares / shares.sum(axis=1, keepdims=True)

    def _e_step(
        self, terms: list[Array], shares: Array, sums: Array, squares: Array
    ) -> tuple[Array, float]:
        scores = squares @ terms[0].T + sums @ terms[1].T + self.seen @ terms[2].T
        scores += np.log(shares)[self.devices]
        best = scores.max(axis=1, keepdims=True)
        odds = np.exp(scores - best)
        totals = odds.sum(axis=1, keepdims=True)
        return odds / totals, float(np.average(best + np.log(totals), weights=self.weights))

    def _shifts(self, responsibilities: Array, curvatures: Array, slopes: Array) -> Array:
        """Each device's precision-weighted mean residual, held to 0 by one record's worth."""
        precisions, counts = -2 * responsibilities @ curvatures, self.weights * self.seen
        pulls = counts * (self.means * precisions - responsibilities @ slopes)
        return (
            self.numbers * (self.by_device @ pulls) / (self.by_device @ (counts * precisions) + 1)
        )

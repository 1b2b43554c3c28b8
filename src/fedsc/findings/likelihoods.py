"""A site's log-likelihood in a regression, as a cubic that can be added to other sites'.

Each site has its own intercept or baseline hazard, so the pooled log-likelihood is the sum of the
sites'. A site fits the model alone, and sends the Taylor expansion about that fit. With a quadratic
alone, the total would be the inverse-variance mean of the sites' fits, which shrinks effects where
sites have few events. The cubic term removes most of that. Half of the rest goes when the quadratic
term is averaged over the coefficients that the site finds plausible, where the pooled fit will lie.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit

from fedsc.numerics.points import Array

RIDGE = 0.15  # the precision of a weak prior on each coefficient, which keeps a site's fit finite
_SPREAD = 0.5  # of the fit's covariance, over which the information is averaged
_MOST_STEPS = 100
_TOLERANCE = 1e-9
_NUDGE = 1e-4  # of a coefficient, for the third derivatives


class Derivatives(NamedTuple):
    log_likelihood: float
    score: Array  # (coefficients,): the gradient
    information: Array  # (coefficients, coefficients): minus the Hessian


Likelihood = Callable[[Array], Derivatives]


class Expansion(NamedTuple):
    """About `centre`, the score at centre + d is about score − slope·d − ½ skew·d·d."""

    centre: Array
    score: Array
    information: Array  # at the centre
    slope: Array  # the information, averaged around the centre
    skew: Array  # (coefficients,) × 3


def logistic(design: Array, events: Array) -> Likelihood:
    """With the best intercept for each set of coefficients. `events` needs both a 0 and a 1."""

    def derivatives(coefficients: Array) -> Derivatives:
        odds = design @ coefficients
        reach = abs(odds).max() + np.log(len(events)) + 1
        odds += brentq(lambda shift: expit(odds + shift).sum() - events.sum(), -reach, reach)
        chances = expit(odds)
        weights = chances * expit(-odds)
        centred = design - weights @ design / weights.sum()
        return Derivatives(
            float(log_expit(np.where(events > 0, odds, -odds)).sum()),
            (events - chances) @ design,
            (centred.T * weights) @ centred,
        )

    return derivatives


def cox(design: Array, times: Array, events: Array) -> Likelihood:
    """The partial likelihood of proportional hazards, with Breslow's treatment of ties."""
    order = np.argsort(-times, kind="stable")  # so that each risk set is a leading run of rows
    design, times, failed = design[order], times[order], np.flatnonzero(events[order])
    last_at_risk = np.searchsorted(-times, -times[failed], "right") - 1

    def derivatives(coefficients: Array) -> Derivatives:
        log_risks = design @ coefficients
        log_risks -= log_risks.max()
        risks = np.exp(np.maximum(log_risks, -300))
        totals = np.cumsum(risks)[last_at_risk]
        means = np.cumsum(risks[:, None] * design, axis=0)[last_at_risk] / totals[:, None]
        hazards = np.cumsum(np.bincount(last_at_risk, 1 / totals, len(risks))[::-1])[::-1]
        return Derivatives(
            float(log_risks[failed].sum() - np.log(totals).sum()),
            (design[failed] - means).sum(axis=0),
            (design.T * (risks * hazards)) @ design - means.T @ means,
        )

    return derivatives


def expand(likelihood: Likelihood, width: int) -> Expansion:
    """About the site's own fit. The columns of the design must have a scale of about 1."""
    centre = _fit(likelihood, width)
    skew = [
        (likelihood(centre + nudge).information - likelihood(centre - nudge).information)
        / (2 * _NUDGE)
        for nudge in _NUDGE * np.eye(width)
    ]
    _, score, information = likelihood(centre)
    covariance = np.linalg.inv(information + RIDGE * np.eye(width))
    slope = information.copy()
    for step in np.linalg.cholesky(_SPREAD * covariance).T:
        slope += (likelihood(centre + step).information + likelihood(centre - step).information) / 2
        slope -= information
    return Expansion(centre, score, information, slope, np.array(skew))


def _fit(likelihood: Likelihood, width: int) -> Array:
    """Newton's method with the ridge, halving any step that goes downhill."""

    def objective(coefficients: Array) -> float:
        penalty = RIDGE * float(coefficients @ coefficients) / 2
        return likelihood(coefficients).log_likelihood - penalty

    coefficients = np.zeros(width)
    for _ in range(_MOST_STEPS):
        _, score, information = likelihood(coefficients)
        step = np.linalg.solve(information + RIDGE * np.eye(width), score - RIDGE * coefficients)
        before = objective(coefficients)
        while abs(step).max() > _TOLERANCE and objective(coefficients + step) < before:
            step /= 2
        coefficients = coefficients + step
        if abs(step).max() <= _TOLERANCE:
            break
    return coefficients

"""Sites whose uploads would spoil the clusters of the others.

Neither matching no other site nor scattering more is odd: a site may hold classes of its own.
"""

from enum import IntEnum
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from fedsc.numerics.points import Array
from fedsc.numerics.standardising import reciprocal
from fedsc.verdict.dependence import unstructured
from fedsc.verdict.pieces import Pieces, averages

_FEWEST_SITES = 3  # so that the usual ones are a majority
_FAR = 10  # times the usual
_COVERED = 0.85  # of a site's scatter
_MATCHED, _LOOSE = 0.7, 1.3  # of the others' scatter about their pieces


class Oddity(IntEnum):
    NONE = 0
    OVERSIZED = 3
    CENTRED = 4
    NOISE = 5
    UNITS = 6


def oddities(pieces: Pieces) -> Array:
    """An `Oddity` for each site. Under ε the noise hides them."""
    found = np.zeros(len(pieces.uploads), np.uint8)
    sent = np.flatnonzero(pieces.totals)
    if len(sent) < _FEWEST_SITES or pieces.private:
        return found
    centres, spreads = (np.nan_to_num(moment[sent]) for moment in pieces.site_moments)
    found[_noise(pieces)] = Oddity.NOISE
    if pieces.kind in ("table", "embedding"):  # the other kinds scale each record
        found[sent[_in_other_units(np.hypot(centres, spreads))]] = Oddity.UNITS
    found[sent[_centred(centres, spreads)]] = Oddity.CENTRED
    found[_oversized(pieces)] = Oddity.OVERSIZED
    return found * (2 * np.count_nonzero(found) < len(sent))


def copies(pieces: Pieces) -> dict[int, int]:
    """Each site whose upload is of the same records as an earlier one's, with that one."""
    marks = {site: _mark(pieces, site) for site in np.flatnonzero(pieces.totals).tolist()}
    pairs = pairwise(sorted(marks, key=marks.__getitem__))
    return {max(a, b): min(a, b) for a, b in pairs if np.allclose(marks[a], marks[b], 2e-5, 0)}


def _mark(pieces: Pieces, site: int) -> tuple[float, ...]:
    upload = pieces.uploads[site]
    if "structure" in upload and upload["structure"][1] < 1:
        # Unlike the pieces, it does not depend on the site's name.
        return pieces.totals[site], *upload["structure"]
    vectors = upload["vectors"]
    return pieces.totals[site], *np.random.default_rng(0).standard_normal(
        (2, vectors.size)
    ) @ vectors.ravel()


def _noise(pieces: Pieces) -> list[int]:
    """A lump without structure that spreads over the others' classes, and is none of them."""
    plain = unstructured(pieces.uploads) & (pieces.totals > 0)
    others = ~plain[pieces.sites]
    if not 0 < 2 * plain.sum() < np.count_nonzero(pieces.totals):
        return []
    centres = averages(pieces.means, pieces.sites, pieces.sizes, len(plain))
    middle = np.average(pieces.means[others], axis=0, weights=pieces.sizes[others])
    radii = np.sqrt(np.nansum((pieces.site_moments[1] * pieces.scales) ** 2, axis=1))
    usual = np.median(pieces.scatter[pieces.sites[others]]) * np.sqrt(len(middle))
    errors = radii * reciprocal(np.sqrt(pieces.totals))
    return [
        int(site)
        for site in np.flatnonzero(plain)
        if pieces.scatter[site] * np.sqrt(len(middle)) > _LOOSE * usual
        and np.linalg.norm(centres[site] - middle) < _COVERED * radii[site]
        and cdist(centres[[site]], pieces.means[others]).min()
        > np.hypot(_MATCHED * usual, 2 * errors[site])
    ]


def _in_other_units(magnitudes: Array) -> Array:
    ratios = magnitudes * reciprocal(np.median(magnitudes, axis=0))
    return np.mean((ratios > _FAR) | ((ratios > 0) & (ratios < 1 / _FAR)), axis=1) > 1 / 3


def _centred(centres: Array, spreads: Array) -> Array:
    """A mean at the origin, where the other sites share one that is far from it."""
    usual = np.median(centres, axis=0)
    distance = np.linalg.norm(usual)
    shared = np.median(np.linalg.norm(centres - usual, axis=1)) < distance / 2
    far = distance > np.median(np.linalg.norm(spreads, axis=1)) / 2
    return shared & far & (np.linalg.norm(centres, axis=1) < distance / 5)


def _oversized(pieces: Pieces) -> Array:
    """A large site has large pieces, but also many of them."""
    usual = np.maximum(np.median(pieces.sizes), np.sqrt(pieces.totals[pieces.sites]))
    return pieces.sites[pieces.sizes > _FAR * usual]

"""The cheap diagnostics of the paper's section V: false edges, exact clustering, active sets."""

from dataclasses import dataclass

import numpy as np

from fedsc.numerics.components import count_components
from fedsc.numerics.points import Array

_LEAST_WEIGHT = 1e-6  # a lighter edge is a solver's rounding, beside weights of the order of 1


@dataclass(frozen=True)
class EdgeCounts:
    false: int  # edges between two classes; the self-expressiveness property (SEP) is having none
    total: int
    exact: bool  # no false edge, and each class is one component


def edge_diagnostics(edges: Array, weights: Array, classes: Array) -> EdgeCounts:
    """`edges` is (E, 2) and `classes` has each node's true class."""
    if weights.min(initial=1) < _LEAST_WEIGHT:
        edges = edges[weights >= _LEAST_WEIGHT]
    first, second = np.ascontiguousarray(edges.T, np.intp)
    false = int(np.count_nonzero(classes[first] != classes[second]))
    exact = not false and count_components(edges, len(classes)) == len(np.unique(classes))
    return EdgeCounts(false, len(edges), exact)


def active_sets(device_classes: list[Array]) -> dict[int, set[int]]:
    """Definition 2: for each class, the others with which it shares a device."""
    together: dict[int, set[int]] = {}
    for held in {frozenset(classes.tolist()) for classes in device_classes}:
        for label in held:
            together.setdefault(label, set()).update(held)
    return {label: together[label] - {label} for label in sorted(together)}


def devices_per_class(device_classes: list[Array]) -> dict[int, int]:
    """Z_ℓ: for each class, the number of devices that hold it."""
    held = [label for classes in device_classes for label in set(classes.tolist())]
    labels, counts = np.unique(held, return_counts=True)
    return dict(zip(labels.tolist(), counts.tolist(), strict=True))


def heterogeneity(device_classes: list[Array]) -> dict[str, float]:
    """Summaries over the classes that occur. A device's array may name a class more than once."""
    sizes = [len(others) for others in active_sets(device_classes).values()] or [0]
    holders = list(devices_per_class(device_classes).values()) or [0]
    return {
        "active_set_mean": float(np.mean(sizes)),
        "active_set_max": float(max(sizes)),
        "devices_per_class_min": float(min(holders)),
        "devices_per_class_mean": float(np.mean(holders)),
    }

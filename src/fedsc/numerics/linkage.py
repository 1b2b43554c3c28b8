"""Average linkage, which gives a small cluster a branch where k-means would split a large one."""

import numpy as np

from fedsc.numerics.diffusion import cluster_means
from fedsc.numerics.points import Array, unit_rows

_MOST_LEAVES = 4000  # the tree needs all pairs


class AverageLinkage:
    """Of unit-length points. Those beyond a sample join the cluster with the closest mean."""

    def __init__(self, points: Array, rng: np.random.Generator) -> None:
        from scipy.cluster.hierarchy import linkage  # slow to import, and seldom needed

        self.points = points
        self.leaves = np.sort(rng.permutation(len(points))[:_MOST_LEAVES])
        self.merges = linkage(points[self.leaves], "average") if len(points) > 1 else None

    def cut(self, count: int) -> Array:
        from scipy.cluster.hierarchy import fcluster

        if self.merges is None:
            return np.zeros(len(self.points), np.int64)
        own = fcluster(self.merges, count, "maxclust") - 1
        means = unit_rows(cluster_means(self.points[self.leaves], own), np.float32)
        labels = np.argmax(self.points @ means.T, axis=1)
        labels[self.leaves] = own
        return labels

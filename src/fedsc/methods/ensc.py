"""Elastic net subspace clustering (You, Li, Robinson and Vidal), on all points at once."""

import numpy as np
from pydantic import Field

from fedsc.federation.method import CentralizedMethod, Clustering, Settings
from fedsc.methods.graph_clustering import cluster_by_graph
from fedsc.numerics.graphs import coefficient_graph
from fedsc.numerics.lasso import self_expression
from fedsc.numerics.neighbours import search_seconds
from fedsc.numerics.points import Graph, Points


class EnSCSettings(Settings):
    gamma: float = Field(
        50.0,
        gt=1,
        description="λ is a point's largest correlation over this. Try 3 on noisy data.",
    )
    l1_ratio: float = Field(
        0.9,
        gt=0,
        le=1,
        description="τ, the ℓ1 share of the penalty. 1 is SSC; less gives a denser graph, slowly.",
    )

    def graph(self, points: Points) -> Graph:
        return coefficient_graph(self_expression(points, self.gamma, l1_ratio=self.l1_ratio))


def cluster(points: Points, settings: EnSCSettings, rng: np.random.Generator) -> Clustering:
    return cluster_by_graph(points, settings.required_clusters(), settings.graph, rng)


def seconds(points: float, features: float) -> float:
    return 6 * search_seconds(points, features)


METHOD = CentralizedMethod(EnSCSettings, cluster, seconds)

"""Sparse subspace clustering (Elhamifar and Vidal), on all points at once."""

import math
from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from fedsc.federation.method import CentralizedMethod, Clustering, Settings
from fedsc.methods.graph_clustering import cluster_by_graph
from fedsc.numerics.graphs import ssc_graph
from fedsc.numerics.lasso import Solver
from fedsc.numerics.points import Array, Graph, Points
from fedsc.numerics.spams_solver import require_spams


class SSCSettings(Settings):
    gamma: float = Field(
        50.0,
        gt=1,
        description="λ is a point's largest correlation over this. Try 3 on noisy data.",
    )
    form: Literal["lasso", "exact"] = Field(
        "lasso", description="`exact` is the limit λ → 0, for clean data; it ignores `gamma`."
    )
    solver: Solver = Field("homotopy", description="`spams` needs the GPL-3.0 package spams-bin.")

    @field_validator("solver")
    @classmethod
    def _installed(cls, solver: Solver) -> Solver:
        if solver == "spams":
            require_spams()
        return solver

    @property
    def precision(self) -> type:
        """Of the points and their products: float32 is twice as fast, and ample for a usual λ."""
        ample = self.form == "lasso" and self.gamma <= 200 and self.solver == "homotopy"
        return np.float32 if ample else np.float64

    @property
    def final_gamma(self) -> float:
        return math.inf if self.form == "exact" else self.gamma

    def graph(self, points: Points, gram: Array | None = None) -> Graph:
        return ssc_graph(points, self.final_gamma, self.solver, gram)


def cluster(points: Points, settings: SSCSettings, rng: np.random.Generator) -> Clustering:
    return cluster_by_graph(
        points, settings.required_clusters(), settings.graph, rng, settings.precision
    )


METHOD = CentralizedMethod(SSCSettings, cluster)

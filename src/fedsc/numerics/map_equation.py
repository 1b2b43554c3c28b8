"""How many clusters a graph has, by Rosvall and Bergstrom's map equation.

Good clusters shorten the description of a random walk, since names can be reused within each.
The walk here takes two steps at a time: with one, a long, thin cluster looks like several.
"""

import numpy as np
from scipy.special import xlogy

from fedsc.numerics.diffusion import fine_parts, members
from fedsc.numerics.points import Array, Graph


def bits_saved(graph: Graph, most: int, rng: np.random.Generator) -> Array:
    """Bits saved per move by 1, 2, … clusters, up to `most`, merged greedily from small parts."""
    if not graph.nnz:
        return np.zeros(1)
    nodes, parts = fine_parts(graph, most, rng)
    graph = graph[nodes][:, nodes]
    degrees = graph.sum(axis=1)
    first_steps = members(parts) @ graph
    flows = ((first_steps / degrees) @ first_steps.T).toarray() / degrees.sum()
    savings = []
    while True:
        visits = flows.sum(axis=1)
        exits = visits - flows.diagonal()
        within = _inner_bits(exits, visits)
        # Charging the graph one bit for each cluster settles near-ties in favour of fewer.
        savings.append(-_plogp(exits.sum()) - within.sum() - (len(flows) - 1) / len(nodes))
        if len(flows) == 1:
            return np.array(savings[::-1][:most])
        joint = _inner_bits(np.add.outer(exits, exits) - 2 * flows, np.add.outer(visits, visits))
        costs = _plogp(exits.sum() - 2 * flows) + joint - np.add.outer(within, within)
        np.fill_diagonal(costs, np.inf)
        kept, gone = divmod(int(np.argmin(costs)), len(flows))
        flows[kept] += flows[gone]
        flows[:, kept] += flows[:, gone]
        flows = np.delete(np.delete(flows, gone, 0), gone, 1)


def _inner_bits(exits: Array, visits: Array) -> Array:
    """The terms of the map equation that belong to a single cluster."""
    return _plogp(exits + visits) - 2 * _plogp(exits)


def _plogp(shares: Array) -> Array:
    shares = np.maximum(shares, 0)
    return xlogy(shares, shares) / np.log(2)

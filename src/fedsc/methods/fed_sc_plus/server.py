"""On the server: cluster the pieces, and answer each device."""

import numpy as np
from scipy import sparse

from fedsc.errors import InputError, warn_count
from fedsc.federation.messages import Reply, ServerState, Upload
from fedsc.methods.fed_sc_plus.cones import Cones
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.spans import Spans
from fedsc.methods.fed_sc_plus.uploads import Pool, pool_uploads
from fedsc.numerics.diffusion import diffusion_clustering
from fedsc.numerics.graphs import edge_list, graph_arrays
from fedsc.numerics.map_equation import bits_saved
from fedsc.numerics.points import Graph

MOST_CANDIDATES = 200
_FEW_PIECES = 1000  # up to here the evidence for L is cheap enough to give unasked


def combine(
    uploads: list[Upload], settings: FedSCPlusSettings, rng: np.random.Generator
) -> tuple[list[Reply], ServerState]:
    counts = [len(upload["sizes"]) for upload in uploads]
    total, estimate = sum(counts), settings.n_clusters == "auto"
    n_clusters = 1 if estimate else settings.required_clusters()
    if total < n_clusters:
        raise InputError(
            f"the {len(uploads)} device(s) sent {total} piece(s), fewer than n_clusters="
            f"{settings.n_clusters}; a piece needs {settings.min_cluster_size} distinct points, or "
            "donors, so lower n_clusters or min_cluster_size, or add data"
        )
    pool = pool_uploads(uploads)
    geometry = Spans(pool) if pool.two_sided else Cones(pool)
    graph = _with_links(geometry.graph(), pool, geometry.link_weight)

    # Apart, so that `auto` gives the same labels as naming the L that it finds.
    counting, clustering = rng.spawn(2)
    evidence = np.empty(0)
    if estimate or total <= _FEW_PIECES:
        evidence = bits_saved(graph, min(MOST_CANDIDATES, max(total // 2, 1)), counting)
    if estimate:
        n_clusters = int(np.argmax(evidence)) + 1
        warn_count(
            n_clusters * (n_clusters == MOST_CANDIDATES),
            "clusters are the most that auto considers; give n_clusters if there may be more",
        )
    found = diffusion_clustering(graph, n_clusters, geometry.points, clustering)
    labels = np.unique(found, return_inverse=True)[1]

    shared = geometry.prototypes(labels) if settings.reply == "prototypes" else {}
    own_labels = np.split(labels.astype(np.int32), np.cumsum(counts)[:-1])
    state = ServerState(
        labels=labels,
        nodes=np.arange(total),
        candidates=np.arange(1, len(evidence) + 1),
        evidence=evidence,
        **graph_arrays(graph),
    )
    return [Reply(labels=own, **shared) for own in own_labels], state


def _with_links(graph: Graph, pool: Pool, link_weight: float) -> Graph:
    """Add the devices' links, as far as they are stronger than chance on their device.

    Where pieces are mixed, all of a device's are linked alike, and that would make it a cluster.
    """
    rows, columns, shares = edge_list(pool.links)
    if not len(shares):
        return graph
    weights = np.sqrt(shares)
    degrees = np.bincount(rows, weights, len(pool.devices))
    chance = (
        degrees[rows] * degrees[columns] / np.bincount(pool.devices, degrees)[pool.devices[rows]]
    )
    surplus = np.maximum(weights - chance, 0) * link_weight * (graph.sum() or 1) / weights.sum()
    return graph + sparse.csr_array((surplus, (rows, columns)), shape=graph.shape)

"""On the server: cluster the pieces, and answer each device."""

import numpy as np
from scipy import sparse

from fedsc.errors import InputError
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.uploads import pool_uploads
from fedsc.numerics.graphs import coefficient_graph, graph_arrays
from fedsc.numerics.lasso import self_expression
from fedsc.numerics.points import unit_rows
from fedsc.numerics.spectral import smallest_eigenvalues, spectral_clustering, spectrum
from fedsc.numerics.subspaces import estimated_basis, principal_axes
from fedsc.protocol.messages import Reply, ServerState, Upload


def combine(
    uploads: list[Upload], settings: FedSCPlusSettings, rng: np.random.Generator
) -> tuple[list[Reply], ServerState]:
    counts = [len(upload["sizes"]) for upload in uploads]
    total = sum(counts)
    auto = settings.n_clusters == "auto"
    n_clusters = 1 if auto else settings.required_clusters()
    if total < n_clusters:
        raise InputError(
            f"the {len(uploads)} device(s) sent {total} piece(s), fewer than n_clusters="
            f"{settings.n_clusters}; lower n_clusters or min_cluster_size, or add data"
        )
    pool = pool_uploads(uploads)
    points = unit_rows(pool.vectors[pool.starts])
    if not pool.two_sided:
        centre = points.mean(axis=0)
        values, axes = principal_axes(points - centre, 256)
        if len(values):
            axes *= (values**2 + np.quantile(values**2, 0.5))[:, None] ** -0.375
            points = unit_rows((points - centre) @ axes.T)
    graph = coefficient_graph(self_expression(points, 3, positive=not pool.two_sided))
    if pool.links.nnz:
        graph = sparse.csr_array(graph + pool.links * (graph.sum() / pool.links.sum()))
    evidence = np.ones(1)
    if (auto or total <= 1000) and graph.nnz:
        most = min(150, max(2, total // 3))
        evidence = np.diff(smallest_eigenvalues(spectrum(graph, most + 1), most + 1))
    if auto:
        n_clusters = int(np.argmax(evidence)) + 1
    labels = np.unique(spectral_clustering(graph, n_clusters, points, rng), return_inverse=True)[1]
    clusters = range(labels.max() + 1)
    shared = {}
    if settings.reply == "prototypes" and pool.two_sided:
        bases = [estimated_basis(pool.vectors[labels[pool.owners] == c], 20) for c in clusters]
        shared["prototypes"] = np.vstack(bases).astype(np.float32)
        shared["owners"] = np.repeat(clusters, list(map(len, bases))).astype(np.int32)
    elif settings.reply == "prototypes":
        means = unit_rows(
            np.array([pool.sizes[labels == c] @ points[labels == c] for c in clusters])
        )
        scorers = unit_rows(means @ axes) if len(values) else means
        shared["prototypes"] = scorers.astype(np.float32)
        shared["offsets"] = (-scorers @ centre).astype(np.float32)
    parts = np.split(labels.astype(np.int32), np.cumsum(counts)[:-1])
    state = ServerState(
        labels=labels,
        nodes=np.arange(total),
        candidates=np.arange(1, len(evidence) + 1),
        evidence=evidence,
        **graph_arrays(graph),
    )
    return [Reply(labels=part, **shared) for part in parts], state

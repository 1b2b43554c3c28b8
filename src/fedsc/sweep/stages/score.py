"""Score one trial against the true labels, and record what it cost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from fedsc.evaluation import scores
from fedsc.evaluation.connectivity import class_connectivity, induced_connectivity
from fedsc.evaluation.sep import edge_diagnostics, heterogeneity
from fedsc.federation.seeds import stream
from fedsc.numerics.graphs import graph_from_arrays
from fedsc.numerics.points import Array
from fedsc.storage.batches import read_batch
from fedsc.storage.hdf5 import read_file
from fedsc.sweep.score_files import DONE, TIMED_OUT, Scores
from fedsc.sweep.stages.job import Job, peak_memory_mb
from fedsc.sweep.stages.shards import read_shard, read_truth

Metrics = dict[str, Any]


def score(job: Job) -> None:
    labelling = job.plan.labelling(job.step)
    labels_file, limit = labelling.outputs()[-1], labelling.spec["time_limit"]
    metrics = {} if job.inputs_timed_out() else _measure(job)
    if not metrics or (limit and metrics["time_sequential"] > limit):
        result = Scores(
            TIMED_OUT, {}, [f"over the limit of {limit:g} s"], labels_file.stat().st_size
        )
    else:
        footers = [found for found in job.input_attributes() if "notes" in found]
        for footer in footers:
            job.notes.absorb(footer["notes"])
        peaks = [footer["peak_memory_mb"] for footer in footers]
        metrics["peak_memory_mb"] = round(max(peak_memory_mb(), *peaks))
        result = Scores(DONE, metrics, job.notes.lines(), labels_file.stat().st_size)
    result.write(job.outputs[0])


def _measure(job: Job) -> Metrics:
    results, _ = read_batch(job.plan.labelling(job.step).outputs()[-1], "labels")
    hidden = dict(read_truth(job.parent("shards")))
    truth = np.concatenate([device["labels"] for device in hidden.values()])
    found = np.concatenate([results[name]["labels"] for name in hidden])
    metrics: Metrics = {
        "points": len(found),
        "unassigned": np.count_nonzero(found < 0),
        "clusters_found": np.count_nonzero(np.bincount(found + 1)[1:]),
    }
    if (known := truth >= 0).any():
        metrics |= {
            "acc": scores.accuracy(truth[known], found[known]),
            "nmi": scores.normalized_mutual_information(truth[known], found[known]),
            "ari": scores.adjusted_rand_index(truth[known], found[known]),
            "classes": np.count_nonzero(np.bincount(truth[known])),
        }
    # The graphs are over the points that the method saw, and judging them needs all their classes.
    classes = {name: d["labels"][d.get("usable", slice(None))] for name, d in hidden.items()}
    if known.all():
        metrics |= heterogeneity(list(classes.values())) | _theory(job, classes)
    if "centralized" in job.step.parents:
        graph, attributes = read_file(job.parent("centralized").outputs()[0], "graph")
        metrics |= dict.fromkeys(("time_sequential", "time_parallel"), attributes["seconds"])
        if known.all():
            pooled = np.concatenate(list(classes.values()))
            metrics |= _graph_metrics(graph, _node_classes(graph["nodes"], pooled))
        return metrics
    server, attributes = read_file(job.parent("central").outputs()[0], "server")
    local = np.concatenate([device["seconds"] for device in results.values()])
    metrics |= {name: attributes[name] for name in ("bits_up", "bits_down", "vectors_up")}
    metrics |= {
        "time_local": local.sum(),
        "time_central": attributes["seconds"],
        "time_sequential": local.sum() + attributes["seconds"],
        "time_parallel": local.max() + attributes["seconds"],
    }
    return metrics | _federated_metrics(job, server, classes) if known.all() else metrics


def _federated_metrics(job: Job, server: Mapping[str, Array], classes: dict[str, Array]) -> Metrics:
    pieces, edges = {}, []
    for path in job.parent("local").files("state.h5"):
        for name, state in read_batch(path, "states")[0].items():
            pieces[name] = state["pieces"]
            if "edges" in state and len(state["pieces"]):
                own = _node_classes(state["nodes"], classes[name])
                edges.append(edge_diagnostics(state["edges"], state["weights"], own))
    # Pieces are numbered as the server numbers them: by device, in order of name.
    names = sorted(pieces)
    starts = np.cumsum([0, *(pieces[name].max(initial=-1) + 1 for name in names)])
    piece = np.concatenate(
        [np.where(pieces[n] < 0, -1, pieces[n] + at) for n, at in zip(names, starts, strict=False)]
    )
    truth = np.concatenate([classes[name] for name in names])
    metrics = {"local_purity": scores.purity(truth, piece)}
    if edges:
        total = max(sum(counts.total for counts in edges), 1)
        metrics["false_edges_local"] = 100 * sum(counts.false for counts in edges) / total
        metrics["exact_local"] = 100 * sum(counts.exact for counts in edges) / len(edges)
    if "edges" in server:
        counts = scores.piece_classes(truth, np.append(server["nodes"], -1)[piece])
        metrics |= _graph_metrics(server, counts.argmax(axis=1), counts)
    return metrics


def _node_classes(nodes: Array, classes: Array) -> Array:
    """The class of each node's first point."""
    found = np.zeros(nodes.max(initial=-1) + 2, classes.dtype)  # the last takes the nodeless
    found[nodes[::-1]] = classes[::-1]
    return found[:-1]


def _graph_metrics(
    arrays: Mapping[str, Array], classes: Array, counts: sparse.csr_array | None = None
) -> Metrics:
    """`counts` has the points behind each node, by class, where nodes stand for many points."""
    edges = edge_diagnostics(arrays["edges"], arrays["weights"], classes)
    metrics = {"false_edges": 100 * edges.false / max(edges.total, 1), "exact": 100.0 * edges.exact}
    graph = graph_from_arrays(arrays["edges"], arrays["weights"], len(classes))
    spectra = {"conn": class_connectivity(graph, classes)}
    if counts is not None:
        spectra["conn_induced"] = induced_connectivity(graph, counts)
    for name, values in spectra.items():
        if len(values):
            metrics |= {f"{name}_min": values.min(), f"{name}_mean": values.mean()}
    return metrics


def _theory(job: Job, classes: dict[str, Array]) -> Metrics:
    if not job.spec["diagnostics"]:
        return {}
    from fedsc.evaluation.theory import subspace_diagnostics

    shards = job.parent("shards")
    devices = ((read_shard(shards, name).points, labels) for name, labels in classes.items())
    rng = stream(job.spec["seed"], "diagnostics")
    with job.notes.collect():
        return subspace_diagnostics(devices, job.spec["diagnostics"], job.spec["dimension"], rng)

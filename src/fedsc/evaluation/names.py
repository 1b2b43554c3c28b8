"""The names of the scores, in the order of the table's columns."""

SCORES = [
    "acc",
    "nmi",
    "ari",
    "conn_min",
    "conn_mean",
    "conn_induced_min",
    "conn_induced_mean",
    "local_purity",
    "time_sequential",
    "time_parallel",
    "time_local",
    "time_central",
    "bits_up",
    "bits_down",
    "vectors_up",
    "clusters_found",
    "classes",
    "points",
    "unassigned",
    "peak_memory_mb",
    "false_edges",
    "exact",
    "false_edges_local",
    "exact_local",
    "active_set_mean",
    "active_set_max",
    "devices_per_class_min",
    "devices_per_class_mean",
]
TOOK_PART = ["acc_took_part", "nmi_took_part", "ari_took_part", "devices_took_part"]
DIAGNOSTIC_PREFIXES = (
    "affinity",
    "incoherence",
    "active_incoherence",
    "inradius",
    "sep_condition",
    "subspace_dim",
)


def is_score(name: str) -> bool:
    return name in SCORES + TOOK_PART or name.startswith(DIAGNOSTIC_PREFIXES)

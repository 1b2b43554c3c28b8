"""How each metric is named and its numbers are written."""

import math

PERCENTAGES = (
    "acc",
    "nmi",
    "ari",
    "local_purity",
    "acc_took_part",
    "nmi_took_part",
    "ari_took_part",
)

LABELS = {
    "acc": "ACC (%)",
    "nmi": "NMI (%)",
    "ari": "ARI (%)",
    "acc_took_part": "ACC, took part (%)",
    "nmi_took_part": "NMI, took part (%)",
    "ari_took_part": "ARI, took part (%)",
    "local_purity": "Local purity (%)",
    "conn_min": "Least CONN",
    "conn_mean": "Mean CONN",
    "conn_induced_min": "Least induced CONN",
    "conn_induced_mean": "Mean induced CONN",
    "time_sequential": "Time (s)",
    "time_parallel": "Parallel time (s)",
    "bits_up": "Bits up",
    "bits_down": "Bits down",
    "clusters_found": "Clusters found",
}


def metric_label(metric: str) -> str:
    return LABELS.get(metric, metric)


def format_measure(metric: str, mean: float, deviation: float | None = None) -> str:
    """Mean ± deviation: percentages to two decimals as in the paper, others to three digits."""
    numbers = [mean] if deviation is None else [mean, deviation]
    size = max(map(abs, numbers))
    if metric in PERCENTAGES:
        form = ".2f"
    elif all(float(number).is_integer() for number in numbers):
        form = ",.0f"
    elif size < 1e-4:
        form = ".1e"
    else:
        form = f",.{max(0, 2 - math.floor(math.log10(size)))}f"
    return " ± ".join(format(number, form) for number in numbers)

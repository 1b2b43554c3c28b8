"""How each metric is named and its numbers are written."""

import math

from fedsc.evaluation.names import score


def metric_label(metric: str) -> str:
    return score(metric).label


def is_percent(metric: str) -> bool:
    return score(metric).is_percent


def format_measure(metric: str, mean: float, deviation: float | None = None) -> str:
    """Mean ± deviation: percentages to two decimals as in the paper, others to three digits."""
    numbers = [mean] if deviation is None else [mean, deviation]
    size = max(map(abs, numbers))
    if is_percent(metric):
        form = ".2f"
    elif all(float(number).is_integer() for number in numbers):
        form = ",.0f"
    elif size < 1e-4:
        form = ".1e"
    else:
        form = f",.{max(0, 2 - math.floor(math.log10(size)))}f"
    return " ± ".join(format(number, form) for number in numbers)

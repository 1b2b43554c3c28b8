"""An experiment's table for a paper. It needs the package booktabs."""

import re
from itertools import groupby

from fedsc.reporting.metrics import PERCENTAGES, metric_label
from fedsc.reporting.results import Condition, level_label

HEADING = "% Written by fedsc, and rewritten by its next run. Needs \\usepackage{booktabs}.\n"

_POOLED = {"method": r"$^\dagger$", "features": r"$^\ddagger$"}
_COMMANDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}


def escape(text: str) -> str:
    return re.sub(r"\s+", " ", text).translate(str.maketrans(_COMMANDS))


def latex_table(conditions: list[Condition], axes: dict[str, str], metrics: list[str]) -> str:
    """A `tabular`. In each setting, the best of a score in percent is bold."""
    titles = [*axes.values(), "Method", "Seeds", *map(metric_label, metrics)]
    lines = [rf"\begin{{tabular}}{{{'l' * (len(axes) + 1)}{'r' * (len(metrics) + 1)}}}"]
    lines += [r"\toprule", _row(list(map(escape, titles))), r"\midrule"]
    for _, group in groupby(conditions, key=lambda each: each.setting):
        rivals = list(group)
        lines += [r"\addlinespace"] * (len(lines) > 4 and len(rivals) > 1)
        for each in rivals:
            cells = [escape(level_label(each.setting.get(axis, "--"))) for axis in axes]
            cells += [escape(each.method) + _marks([each], "{mark}")]
            cells += [str(each.statuses["done"]), *(_cell(each, rivals, m) for m in metrics)]
            lines.append(_row(cells))
    lines.append(r"\bottomrule")
    note = r"Mean $\pm$ sd over seeds." + _marks(conditions, " {mark}Pooled {part}.")
    lines += [rf"\multicolumn{{{len(titles)}}}{{l}}{{\footnotesize {note}}}", r"\end{tabular}"]
    return HEADING + "\n".join(lines) + "\n"


def _marks(conditions: list[Condition], form: str) -> str:
    """For each part that saw pooled data in any of these."""
    return "".join(
        form.format(mark=mark, part=part)
        for part, mark in _POOLED.items()
        if any(part in each.pooled for each in conditions)
    )


def _cell(condition: Condition, rivals: list[Condition], metric: str) -> str:
    if metric not in condition.values:
        return "--"
    text = escape(condition.measure(metric))
    means = [each.mean(metric) for each in rivals if metric in each.values]
    is_best = metric in PERCENTAGES and len(means) > 1 and condition.mean(metric) == max(means)
    return rf"\textbf{{{text}}}" if is_best else text


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"

"""Tables for a paper. They need the package booktabs."""

import math
import re
import textwrap

from fedsc.reporting.metrics import metric_label
from fedsc.reporting.overview import Cell, Overview
from fedsc.reporting.results import Condition, Experiment, best_federated, by_data, level_label

HEADING = "% Written by fedsc, and rewritten by its next run. Needs \\usepackage{booktabs}.\n"

# In points, at \small in the 10 pt article class, whose text is narrower than most journals'.
_PAGE, _CELL, _LETTER, _WIDEST_NAME = 345, 57, 5, 110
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


def latex_table(
    experiment: Experiment, conditions: list[Condition], axes: dict[str, str], metrics: list[str]
) -> str:
    """A `tabular`. Of the federated methods that met the same shards, the best score is bold."""
    titles = [*axes.values(), "Method", "Seeds", *map(metric_label, metrics)]
    lines = [rf"\begin{{tabular}}{{{'l' * (len(axes) + 1)}{'r' * (len(metrics) + 1)}}}"]
    lines += [r"\toprule", _row(list(map(escape, titles))), r"\midrule"]
    for rivals in by_data(experiment, conditions).values():
        lines += [r"\addlinespace"] * (len(lines) > 4 and len(rivals) > 1)
        best = {m: list(map(id, best_federated(rivals, m, experiment.best(m)))) for m in metrics}
        for each in rivals:
            cells = [escape(level_label(each.setting.get(axis, "--"))) for axis in axes]
            cells += [escape(each.method) + _marks([each], "{mark}"), str(each.statuses["done"])]
            cells += [_bold(each.measure(m) or "--", id(each) in best[m]) for m in metrics]
            lines.append(_row(cells))
    lines.append(r"\bottomrule")
    note = r"Mean $\pm$ sd over seeds." + _marks(conditions, " {mark}{meaning}.")
    lines += [rf"\multicolumn{{{len(titles)}}}{{l}}{{\footnotesize {note}}}", r"\end{tabular}"]
    return HEADING + "\n".join(lines) + "\n"


def latex_overview(table: Overview) -> str:
    """A `tabular` no wider than the page: names wrap, and further data sets go underneath."""
    name_width = min(_LETTER * max(len("Method"), *map(len, table.methods)), _WIDEST_NAME)
    blocks = math.ceil(len(table.columns) / ((_PAGE - name_width) // (_CELL + 8)))
    titles, across = list(table.columns), math.ceil(len(table.columns) / blocks)
    longest = _LETTER * max(map(len, titles))
    width = min(max(longest, _CELL), (_PAGE - name_width) // across - 8)
    lines = [
        rf"{{\small\setlength{{\tabcolsep}}{{4pt}}\begin{{tabular}}{{@{{}}l{'r' * across}@{{}}}}"
    ]
    for start in range(0, len(titles), across):
        block = {title: table.columns[title] for title in titles[start : start + across]}
        heads = [_wrapped(title, width, "b", "raggedleft") for title in block]
        lines += [r"\midrule" if start else r"\toprule", _row(["Method", *heads]), r"\midrule"]
        for method in table.methods:
            if any(cells := [column.get(method) for column in block.values()]):
                name = _wrapped(method, name_width, "t", "raggedright")
                lines.append(_row([name, *map(_overview_cell, cells)]))
    shown = [cell.condition for column in table.columns.values() for cell in column.values()]
    note = r"ACC (\%), mean $\pm$ sd over seeds. The best federated method is bold."
    note += _marks(shown, " {mark}{meaning}.")
    box = rf"@{{}}p{{{name_width + across * (width + 8)}pt}}@{{}}"
    lines += [
        r"\bottomrule",
        rf"\multicolumn{{{across + 1}}}{{{box}}}{{\footnotesize\raggedright {note}}}",
    ]
    return HEADING + "\n".join([*lines, r"\end{tabular}}"]) + "\n"


def _wrapped(text: str, width: int, align: str, side: str) -> str:
    """TeX would not break a long name that has no space or hyphen."""
    if _LETTER * len(text) <= width:
        return escape(text)
    rows = r"\\{}".join(map(escape, textwrap.wrap(text, width // _LETTER)))
    return rf"\parbox[{align}]{{{width}pt}}{{\{side} {rows}\strut}}"


def _overview_cell(cell: Cell | None) -> str:
    return _bold(cell.text, cell.is_best) + _marks([cell.condition], "{mark}") if cell else "--"


def _marks(conditions: list[Condition], form: str) -> str:
    """For each thing that sets any of these apart."""
    marks = {
        (r"$^\dagger$", "Pooled method"): any("method" in c.pooled for c in conditions),
        (r"$^\ddagger$", "Pooled features"): any("features" in c.pooled for c in conditions),
        (r"$^*$", "Over the devices that took part"): any(c.among_arrived for c in conditions),
    }
    return "".join(form.format(mark=m, meaning=text) for (m, text), on in marks.items() if on)


def _bold(text: str, is_bold: bool) -> str:
    return rf"\textbf{{{escape(text)}}}" if is_bold else escape(text)


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"

"""The findings as CSV files. A hidden figure is an empty cell, and a median not reached is inf."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fedsc.csv_files import write_csv
from fedsc.findings.results import Effects, Findings, Variable

HEADERS = {
    name: header.split(",")
    for name, header in {
        "table1.csv": "cluster,column,level,n,missing,mean,sd,percent,q1,median,q3",
        "table1-sizes.csv": "cluster,site,n",
        "table1-outcomes.csv": "cluster,site,column,level,n,estimate,low,high",
        "survival.csv": "outcome,cluster,time,at_risk,survival,low,high",
        "survival-medians.csv": "outcome,cluster,median,low,high",
        "effects.csv": "outcome,measure,model,cluster,estimate,low,high,p,i2",
        "fit.csv": "clusters,log_likelihood,bic,entropy,smallest_share",
    }.items()
}

Rows = Iterator[tuple[object, ...]]


def write_findings_tables(out: Path, findings: Findings) -> None:
    """A table that would have no row is left out, but for Table 1."""
    write_table1(out / "table1.csv", findings.variables)
    tables = {
        "table1-sizes.csv": _sizes(findings),
        "table1-outcomes.csv": _outcomes(findings.variables),
        "survival.csv": _survival(findings),
        "survival-medians.csv": _medians(findings),
        "effects.csv": (row for effects in findings.effects for row in _effects(effects)),
        "fit.csv": _fit(findings),
    }
    for name, rows in tables.items():
        if listed := list(rows):
            _write(out / name, HEADERS[name], listed)


def write_table1(path: Path, variables: Sequence[Variable]) -> None:
    _write(path, HEADERS["table1.csv"], _table1(variables))


def _write(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    def cell(value: object) -> object:
        if not isinstance(value, float):
            return value
        return "" if math.isnan(value) else f"{value:z.12g}"

    write_csv(path, header, (map(cell, row) for row in rows))


def _row_names(count: int) -> list[int | str]:
    return [*range(count - 1), "all"]


def _table1(variables: Sequence[Variable]) -> Rows:
    for row, cluster in enumerate(_row_names(len(variables[0].counts)) if variables else ()):
        for variable in variables:
            column, values = variable.column, variable.estimates.value[row]
            *counts, missing = variable.counts[row].astype(float)
            if not column.levels:
                figures = values[0], variable.sd[row], "", *variable.quartiles[row]
                yield cluster, column.name, "", counts[0], missing, *figures
            for level, count, share in zip(column.levels, counts, values, strict=False):
                yield cluster, column.name, level, count, missing, "", "", 100 * share, "", "", ""


def _sizes(findings: Findings) -> Rows:
    for cluster, total in enumerate(findings.sizes[:-1]):
        for site, sizes in findings.site_sizes.items():
            yield cluster, site, sizes[cluster] or ""
        yield cluster, "all", total


def _outcomes(variables: Sequence[Variable]) -> Rows:
    for variable in variables:
        column = variable.column
        if column.role != "outcome":
            continue
        scale = 100 if column.levels else 1
        for place, level in enumerate(column.levels or [""]):
            for row, cluster in enumerate(_row_names(len(variable.counts))):
                n = variable.counts[row, :-1].sum()
                estimates = (scale * ends[row, place] for ends in variable.estimates)
                yield cluster, "all", column.name, level, n, *estimates


def _survival(findings: Findings) -> Rows:
    for survival in findings.survival:
        for cluster, curve in enumerate(survival.curves):
            estimates = (ends.round(4) for ends in curve.survival)
            for row in zip(curve.times, curve.at_risk, *estimates, strict=True):
                yield survival.outcome.name, cluster, *row


def _medians(findings: Findings) -> Rows:
    for survival in findings.survival:
        for cluster, curve in enumerate(survival.curves):
            if not all(map(math.isnan, curve.median)):
                yield survival.outcome.name, cluster, *curve.median


def _effects(effects: Effects) -> Rows:
    outcome = effects.outcome
    name = f"{outcome.name}={effects.level}" if len(outcome.levels) > 2 else outcome.name
    for cluster, row in enumerate(zip(*effects.estimates, effects.p, effects.i2, strict=True), 1):
        yield name, effects.measure, effects.model, cluster, *(float(f"{x:.6g}") for x in row)


def _fit(findings: Findings) -> Rows:
    for fit in findings.fit:
        likelihoods = round(fit.log_likelihood, 2), round(fit.bic, 2)
        yield fit.clusters, *likelihoods, round(fit.entropy, 3), round(fit.smallest_share, 3)

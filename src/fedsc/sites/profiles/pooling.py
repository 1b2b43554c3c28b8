"""From the sites' profiles to Table 1."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from fedsc.federation.blur import FEW
from fedsc.numerics.points import Array
from fedsc.reporting.table1 import Summary, Table1, Variable
from fedsc.sites.outputs import write_csv
from fedsc.sites.profiles.layout import Entry, Layout, Profile

TABLES = "table1.csv", "table1-sizes.csv", "table1-outcomes.csv"
_ROUNDING = 4  # the variance that rounding a count of 1 to 4 at random adds, about


def pooled(layout: Layout, profiles: Mapping[str, Profile]) -> Table1:
    clusters = max(len(profile["sizes"]) for profile in profiles.values())

    def stacked(name: str) -> Array:
        """(clusters, sites, ...). Replies before version 3 do not give the number of clusters."""
        arrays = [profile[name] for profile in profiles.values()]
        if name.endswith("noise"):
            return np.stack(arrays)[None]
        ends = [[(0, clusters - len(a))] + [(0, 0)] * (a.ndim - 1) for a in arrays]
        return np.stack(list(map(np.pad, arrays, ends)), axis=1)

    arrays = {name: stacked(name) for name in layout.empty(0)}
    variables = [_variable(entry, arrays) for entry in layout.entries]
    return Table1(list(profiles), arrays["sizes"], variables)


def _variable(entry: Entry, arrays: Profile) -> Variable:
    column, counts = entry.column, arrays["counts"][..., entry.cells]
    seen, levels = counts[..., :-1].sum(axis=-1), {}
    for place, level in enumerate(column.levels):
        count = counts[..., place]
        share = count / np.maximum(seen, 1)
        rounded = np.minimum(count, seen - count) <= FEW
        noise = arrays["count_noise"][..., 0] ** 2 + _ROUNDING * rounded
        levels[level] = Summary.of(seen, share, share * (1 - share), noise, 0)
    if not column.levels:
        own = [arrays[name][..., entry.number] for name in ("means", "variances")]
        noise, squares = (arrays[f"{name}_noise"][..., entry.number] for name in ("sum", "square"))
        squares = squares + 2 * noise**2 / np.maximum(seen, 1)  # a noisy mean widens the deviations
        levels[""] = Summary.of(seen, own[0], own[1], noise**2, squares**2)
    return Variable(column.name, column.unit, column.role == "outcome", counts[..., -1], levels)


def write_tables(out: Path, table: Table1) -> None:
    clusters, sites = [*range(len(table.sizes)), "all"], [*table.sites, "all"]
    write_table1_csv(out / TABLES[0], table)
    sizes = (
        (cluster, site, size)
        for cluster, row in enumerate(table.sizes.tolist())
        for site, size in zip(sites, [*row, sum(row)], strict=True)
    )
    write_csv(out / TABLES[1], ("cluster", "site", "n"), sizes)
    if any(variable.is_outcome for variable in table.variables):
        header = "cluster", "site", "column", "level", "n", "estimate", "low", "high"
        write_csv(out / TABLES[2], header, _outcome_rows(table, clusters, sites))


def write_table1_csv(path: Path, table: Table1) -> None:
    header = "cluster", "column", "level", "n", "missing", "mean", "sd", "percent"
    write_csv(path, header, _table1_rows(table))


def _table1_rows(table: Table1) -> Iterator[tuple[object, ...]]:
    blocks = []
    for variable in table.variables:
        missing = variable.missing_by_cluster
        blocks += [(variable.name, *level, missing) for level in variable.by_cluster.items()]
    for row, cluster in enumerate([*range(len(table.sizes)), "all"]):
        for name, level, own, missing in blocks:
            mean, start = float(own.mean[row]), (cluster, name, level)
            if level:
                yield *start, own.count[row], missing[row], "", "", 100 * mean
            else:
                yield *start, own.n[row], missing[row], mean, float(own.sd[row]), ""


def _outcome_rows(
    table: Table1, clusters: list[object], sites: list[str]
) -> Iterator[tuple[object, ...]]:
    for variable in (variable for variable in table.variables if variable.is_outcome):
        for level, summary in variable.levels.items():
            own = summary.with_margins()
            estimates = np.stack(own.estimates(is_rate=bool(level)), axis=-1)
            for row, place in np.ndindex(own.n.shape):
                where = clusters[row], sites[place], variable.name, level
                yield *where, own.n[row, place], *estimates[row, place].tolist()

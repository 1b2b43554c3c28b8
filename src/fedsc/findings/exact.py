"""The findings without ε: a site's sums, and what the total of all sites' gives."""

from collections.abc import Mapping

import numpy as np

from fedsc.errors import InputError
from fedsc.findings import effects, fit, survival, table1
from fedsc.findings.cohort import Cohort, with_total
from fedsc.findings.effects import MOST_COEFFICIENTS, Regression
from fedsc.findings.plan import Plan
from fedsc.findings.results import Findings, Variable
from fedsc.findings.small_cells import ALL, FEWEST, hidden_rows, rounded_sizes
from fedsc.findings.sums import Sums
from fedsc.numerics.points import Array
from fedsc.readers.names import listed

_HIDING = (
    f"A dash hides a figure that rests on fewer than {FEWEST} people, or from which one would "
    "follow by subtraction. All other counts, means and deviations are exactly those of the pooled "
    "records. Quartiles are of the values rounded to about three digits."
)


def site_sums(plan: Plan, cohort: Cohort) -> Sums:
    sums = _table1_sums(plan, cohort)
    for outcome in plan.outcomes:
        if time := plan.follow_ups.get(outcome.name):
            grid = plan.grids[time.name]
            sums[f"survival {outcome.name}"] = survival.site_sums(outcome, time, cohort, grid)
    for number, regression in enumerate(_regressions(plan)):
        try:
            sums[f"regression {number}"] = effects.site_sums(regression, cohort)
        except InputError as error:
            raise InputError(f"a covariate of {regression.outcome.name!r}: {error}") from None
    for classes in plan.mixtures:
        sums[f"mixture {classes}"] = fit.site_sums(classes, cohort)
    return sums


def site_sizes(sums: Sums) -> Array:
    """All that is told of one site alone: its clusters' sizes, rounded."""
    return rounded_sizes(sums["sizes"]["records"][:, 0], sums["sizes"]["people"][:ALL, 0])


def pooled(plan: Plan, total: Sums, sizes_by_site: Mapping[str, Array]) -> Findings:
    records, people = total["sizes"]["records"][:, 0], total["sizes"]["people"][:, 0]
    sizes = np.where(hidden_rows(people), np.nan, with_total(records))
    variables = _variables(plan, total, FEWEST)
    curves = [
        survival.pooled(
            outcome, time, total[f"survival {outcome.name}"], plan.grids[time.name], records
        )
        for outcome in plan.outcomes
        if (time := plan.follow_ups.get(outcome.name))
    ]
    by_name = {variable.column.name: variable for variable in variables}
    regressions = [
        effects.pooled(each, total[f"regression {number}"], by_name[each.outcome.name], sizes[:ALL])
        for number, each in enumerate(_regressions(plan))
    ]
    notes = [_HIDING, *plan.notes]
    if coarse := [variable.column.name for variable in variables if variable.needs_range]:
        notes.append(
            f"Left out: quartiles of {listed(coarse)}, whose grid is too coarse. They need a "
            "declared low and high, or fewer columns."
        )
    if len(regressions) < len(effects.regressions(plan)):
        notes.append(f"Left out: effects whose model has over {MOST_COEFFICIENTS} coefficients.")
    return Findings(
        sizes=sizes,
        site_sizes=dict(sizes_by_site),
        variables=variables,
        notes=notes,
        survival=curves,
        effects=regressions,
        covariates=plan.covariates,
        fit=[
            fit.pooled(
                classes, parameters, total[f"mixture {classes}"], int(np.nansum(sizes[:ALL]))
            )
            for classes, parameters in plan.mixtures.items()
        ],
    )


def own_table1(plan: Plan, cohort: Cohort) -> list[Variable]:
    """With nothing hidden, so it is for the site's eyes only."""
    plan = plan.with_own_grids(cohort.values)
    return _variables(plan, _table1_sums(plan, cohort), fewest=1)


def _table1_sums(plan: Plan, cohort: Cohort) -> Sums:
    everyone = np.zeros_like(cohort.labels)
    sums = {
        "sizes": {
            "records": cohort.count_records(everyone, 1),
            "people": cohort.count_people(everyone, 1),
        }
    }
    for column in plan.columns:
        try:
            part = table1.site_sums(column, cohort, plan.grids.get(column.name))
        except InputError as error:
            raise InputError(f"the column {column.name!r}: {error}") from None
        sums[f"column {column.name}"] = part
    return sums


def _variables(plan: Plan, total: Sums, fewest: int) -> list[Variable]:
    people = total["sizes"]["people"][:, 0]
    return [
        table1.pooled(
            column, total[f"column {column.name}"], plan.grids.get(column.name), people, fewest
        )
        for column in plan.columns
    ]


def _regressions(plan: Plan) -> list[Regression]:
    wanted = effects.regressions(plan)
    return [each for each in wanted if each.coefficients(plan.clusters) <= MOST_COEFFICIENTS]

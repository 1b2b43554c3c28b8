"""What must be hidden, so that nothing is shown, or follows by subtraction, about a few people.

The rules count people, and not records: copies are one person, and so are a donor's records. Arrays
of people have a last row for all clusters, which is less than the others' sum if a donor is in
several. `fewest` is `FEWEST`, or 1 for a table that stays at its site.
"""

import numpy as np

from fedsc.numerics.points import Array

FEWEST = 5
ROUNDING = 5  # of sizes by site, and of numbers at risk
ALL = -1  # the row for all clusters


def is_few(people: Array, fewest: int = FEWEST) -> Array:
    """Nobody is not few: a count of 0 is shown."""
    return (people > 0) & (people < fewest)


def hidden_rows(sizes: Array, fewest: int = FEWEST) -> Array:
    """Clusters of a few people, and then the total too. `sizes` are of people."""
    hidden = is_few(sizes, fewest)
    hidden[ALL] = hidden.any()
    return hidden


def hidden_counts(people: Array, sizes: Array, fewest: int = FEWEST) -> Array:
    """Which of one column's counts to hide. `people` is (rows, cells), with the gaps last.

    Each row adds up to its cluster's size, and each column to its total. So a small count is hidden
    as one corner of a rectangle (the hypercube method of statistical offices). Records could be
    moved around the rectangle until the count is 5, and every figure shown would stay the same.
    """
    small, whole_rows = is_few(people, fewest), hidden_rows(sizes, fewest)
    hidden = small | whole_rows[:, None]
    for cluster, cell in np.argwhere(small[:ALL] & ~whole_rows[:ALL, None]):
        beside = _enough_with(cell, people[cluster], sizes[cluster], fewest)
        if not len(beside):
            hidden[np.ix_([cluster, ALL], people[cluster] > 0)] = True
            continue
        # Another small count, if one will do, and else the total: never another cluster's figure.
        partners = _enough_with(cluster, people[:ALL, cell], people[ALL, cell], fewest)
        partner = next((other for other in partners if small[other, cell]), ALL)
        rows = [cluster, partner]
        hidden[np.ix_(rows, [cell, _cheapest(beside, cell, people[cluster], hidden[rows])])] = True
    return hidden


def _enough_with(place: int, people: Array, total: int, fewest: int) -> Array:
    """The other places that surely hold `fewest` people together with this one."""
    elsewhere = people.sum() - people[place] - people
    enough = np.maximum(people, total - elsewhere) >= fewest
    enough[place] = False
    return np.flatnonzero(enough & (people > 0))


def _cheapest(choices: Array, cell: int, people: Array, hidden: Array) -> int:
    """One that is hidden already, or else the rarest level. A gap takes the first, such as `no`."""
    gap = len(people) - 1

    def cost(choice: int) -> tuple[int, bool, int]:
        return -hidden[:, choice].sum(), choice == gap, choice if cell == gap else people[choice]

    return min(choices, key=cost)


def hidden_moments(present: Array, only: Array, fewest: int = FEWEST) -> tuple[Array, Array]:
    """Which rows' means to hide, and which standard deviations.

    `present` (rows,) are the people with a value, and `only` (rows, grid) those who have no value
    but that. If all but a few have one value, as in a column of 0 and 1, a mean is of those few.
    If there are three values, the deviation tells how often each occurs.
    """
    differing = present[:, None] - only
    means = is_few(present, fewest) | is_few(differing.min(axis=1), fewest)
    has_three = np.count_nonzero(only, axis=1) == 3
    deviations = means | (has_three & is_few(only, fewest).any(axis=1))
    for hidden in (means, deviations):
        # The total, less the clusters that are shown, gives those that are not.
        if hidden[:ALL].any():
            rest = differing[ALL] - differing[:ALL][~hidden[:ALL]].sum(axis=0)
            hidden[ALL] |= rest.min() < fewest
    rest = only[:ALL][deviations[:ALL]].sum(axis=0)
    deviations[ALL] |= means[ALL] | (np.count_nonzero(rest) == 3 and is_few(rest, fewest).any())
    return means, deviations


def rounded(counts: Array, unit: int = ROUNDING) -> Array:
    return unit * np.rint(counts / unit)


def rounded_sizes(records: Array, people: Array) -> Array:
    """One site's clusters, with 0 for under 10 people.

    With 0 for under 5, the exact total less the other sites' sizes could show a size of 1 to 4.
    """
    return np.where(people < 2 * FEWEST, 0, rounded(records)).astype(np.int64)

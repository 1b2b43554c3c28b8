"""One record moves each of a private profile's releases by no more than its noise is made for."""

import numpy as np

from fedsc.federation.privacy import Budget
from fedsc.readers import Table
from fedsc.readers.columns import Column
from fedsc.sites.profiles.layout import Entry, Layout
from fedsc.sites.profiles.private import private_profile

LAYOUT = Layout(
    [
        Entry(Column("x", low=0, high=10), slice(0, 1), slice(0, 2), 0),
        Entry(Column("c", type="category", levels=("a", "b")), slice(1, 3), slice(2, 5), 1),
    ],
    "",
)


def test_a_private_profile_rests_on_the_budgets_releases_alone(monkeypatch):
    def profile(points, labels):
        table = Table(points, np.ones(len(points), bool), [], [], None, None, "")
        return private_profile(LAYOUT, table, labels, 2, (4, 1e-6), np.random.default_rng(0))

    rng = np.random.default_rng(0)
    points = np.column_stack((rng.uniform(0, 10, 300), np.eye(2)[rng.integers(2, size=300)]))
    labels, release, first, moves = np.arange(300) % 2, Budget._release, [], []

    def recording(budget, values, share):
        first.append((values, release(budget, values, share), budget.left))
        return first[-1][1]

    monkeypatch.setattr(Budget, "_release", recording)
    expected = profile(points, labels)
    assert abs(first[-1][2]) < 1e-9

    def replaying(budget, values, share):
        exact, released, _ = first[len(moves) % len(first)]
        moves.append(np.linalg.norm(values - exact))
        budget._rng.normal(size=values.shape)
        return released

    monkeypatch.setattr(Budget, "_release", replaying)
    for record in ([1e30, 1, 0], [-5, np.nan, np.nan], [np.nan, 0, 1]):
        found = profile(np.vstack((points, record)), np.append(labels, 1))
        np.testing.assert_equal(found, expected)
    assert 0.9 < max(moves) <= 1 + 1e-9

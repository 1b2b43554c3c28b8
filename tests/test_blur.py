"""An upload without ε gives no record's values away, whatever the method."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import mstats

from fedsc.federation.blur import Blur, record_worth, secret_stream, winsorised
from fedsc.federation.round import Round
from fedsc.methods import load_method
from fedsc.methods.fed_sc_plus.uploads import piece_means
from fedsc.numerics.points import dense, unit_rows

pytestmark = pytest.mark.filterwarnings("ignore::fedsc.errors.FedSCWarning")

METHODS = [
    *(("fed-sc-plus", {"kind": kind}) for kind in ("signal", "counts", "table", "embedding")),
    ("fed-sc", {"local_clusters": 3, "subspace_dim": 1}),
    ("fed-sc", {"local_clusters": 3}),
    ("k-fed", {"local_clusters": 3}),
    ("k-fed", {"local_clusters": 3, "unit_length": False}),
]


def summarize(points, name="fed-sc-plus", donors=None, seed=0, **settings):
    method = load_method(name)
    chosen = method.settings(n_clusters=3, min_cluster_size=10, **settings)
    return Round(method, chosen, seed).summarize("a", points, donors)


def sums(upload):
    return piece_means(upload) * upload["sizes"][:, None]


def records(size=150, width=30):
    return np.random.default_rng(0).gamma(3, 5, (size, width))


@pytest.mark.parametrize(("name", "settings"), METHODS)
@pytest.mark.parametrize("size", [10, 19, 150])
@pytest.mark.parametrize("holders", [1, 4])
def test_a_feature_that_few_records_have_does_not_leave(name, settings, size, holders):
    points = records(size)
    points[:, 0] = np.where(np.arange(size) < holders, 48.213, 0)
    upload = summarize(points, name, **settings)[1]
    if settings.get("kind") == "signal":  # where a record's own mean is taken off all features
        assert upload["vectors"][:, 0].max() < 1e-7
    else:
        assert abs(upload["vectors"][:, 0]).max() < 1e-7
        assert not any(upload[field][0] for field in ("centre", "spread") if field in upload)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("records_each", [1, 3])
def test_a_feature_remains_from_five_people_on_at_a_site_of_any_size(form, records_each):
    rng = np.random.default_rng(0)
    for size in range(10, 25):
        donors = np.repeat(np.arange(size), records_each)
        holders = np.arange(6)  # of each column
        amounts = rng.gamma(3, 5, (len(donors), 6)) * (donors[:, None] < holders)
        for points in (amounts, -amounts, np.sign(amounts)):
            clipped = dense(winsorised(form(points), donors if records_each > 1 else None))
            assert np.array_equal(clipped.any(axis=0), holders >= 5)


@pytest.mark.parametrize("n_values", range(1, 25))
@pytest.mark.parametrize("holders", [2, 4])
def test_a_rare_feature_does_not_leave_in_a_column_that_is_mostly_missing(n_values, holders):
    column = np.where(np.arange(150) < holders, 1.0, 0)
    column[n_values:] = np.nan
    assert not (winsorised(column[:, None]) > 0).any()


@pytest.mark.parametrize("others", [0, np.nan])
def test_a_columns_type_does_not_show_that_one_record_has_a_value(others):
    def is_discrete(first):
        points = records()
        points[:, 0] = others
        points[0, 0] = first
        return summarize(points, kind="table")[1]["discrete"][0]

    assert is_discrete(48.213) == is_discrete(others)


def test_a_tie_in_the_middle_of_a_small_site_is_no_rare_feature():
    ages = np.array([41.0, 48, 52, 57, 60, 60, 66, 71, 75, 83])[:, None]
    assert np.array_equal(winsorised(ages), ages)


@pytest.mark.parametrize(("name", "settings"), METHODS)
def test_no_field_grows_with_a_value_that_stands_alone(name, settings):
    def largest(value):
        points = records()
        points[0, 0] = value
        upload = summarize(points, name, **settings)[1]
        return {field: abs(array.astype(float)).max(initial=0) for field, array in upload.items()}

    usual, extreme = largest(100), largest(1e9)
    assert not [field for field in usual if extreme.get(field, 0) > 3 * usual[field] + 0.1]


@pytest.mark.parametrize(("name", "settings"), METHODS)
def test_the_same_records_give_the_same_upload_and_any_other_gives_other_noise(name, settings):
    points = records()
    first, again = (summarize(points, name, **settings) for _ in range(2))
    assert all(first[1][field].tobytes() == again[1][field].tobytes() for field in first[1])
    points[0, 0] *= 1.00001
    state, upload = summarize(points, name, **settings)
    assert np.array_equal(state["pieces"], first[0]["pieces"])
    assert np.median(abs(upload["vectors"] - first[1]["vectors"])) > 1e-4


@pytest.mark.parametrize(("name", "settings"), METHODS)
@pytest.mark.parametrize("with_donors", [False, True])
def test_the_same_records_in_another_order_give_the_same_upload(name, settings, with_donors):
    points = np.vstack((records(), records()[:20]))  # with copies, of other donors
    donors = np.arange(170) // 2 if with_donors else None
    order = np.random.default_rng(0).permutation(170)
    state, upload = summarize(points, name, donors, **settings)
    renamed = 1000 - donors[order] if with_donors else None
    other_state, other = summarize(points[order], name, renamed, **settings)
    assert all(upload[field].tobytes() == other[field].tobytes() for field in upload)
    assert np.array_equal(state["pieces"][order], other_state["pieces"])


def test_the_noise_follows_from_the_values_with_their_signs_in_any_order():
    points = np.array([[1, 2, 0, np.nan], [3, 4, 5, 6]])
    noise = secret_stream(points).random()
    assert secret_stream(points[::-1]).random() == noise
    assert secret_stream(np.array([[1, 2, -0.0, -np.nan], [3, 4, 5, 6]])).random() == noise
    for signs in ([-1, 1, 1, 1], [-1, -1, 1, 1]):
        assert secret_stream(points * signs).random() != noise


def test_the_noise_on_a_sum_is_one_records_worth():
    points = np.random.default_rng(0).normal(50, 3, (400, 60))
    state, upload = summarize(points, kind="table")
    exact = (state["pieces"] == np.arange(len(upload["sizes"]))[:, None]) @ points
    assert np.std(sums(upload) - exact) == pytest.approx(3 * np.sqrt(np.pi / 2), rel=0.05)
    # The centre is no second, sharper look at the total.
    assert np.allclose(upload["centre"] * 400, sums(upload).sum(axis=0))


def test_cells_totals_cannot_be_decoded():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-2, 1.5, 1000) * rng.lognormal(0, 0.4, (100, 1)))
    state, upload = summarize(counts, kind="counts")
    totals, members = counts.sum(axis=1, keepdims=True), state["pieces"][:, None] == state["pieces"]

    def decoded(own_sums):
        return np.mean((abs(1e4 / np.expm1(own_sums.clip(0.1, 20)) - totals) < 0.01).sum(1) > 2)

    assert decoded(members @ np.log1p(1e4 * counts / totals)) > 0.9
    assert decoded(sums(upload)[state["pieces"]]) == 0


@pytest.mark.parametrize("levels", [None, [0] * 20 + [2]])
def test_a_count_of_diabetics_cannot_be_had_by_rounding(levels):
    rng = np.random.default_rng(0)
    diabetic = rng.random(900) < 0.05
    points = np.column_stack((rng.standard_normal((900, 20)), ~diabetic, diabetic))
    state, upload = summarize(points, kind="table", levels=levels)
    assert np.mean(np.rint(sums(upload)[:, -1]) == np.bincount(state["pieces"], diabetic)) < 0.55


def test_two_releases_do_not_give_the_record_that_was_added():
    points = np.random.default_rng(0).standard_normal((201, 300))
    before, after = (summarize(rows, kind="table")[1] for rows in (points[1:], points))
    difference = 201 * after["centre"] - 200 * before["centre"]
    assert abs(np.corrcoef(difference, points[0])[0, 1]) < 0.3


def test_a_mean_of_fewer_than_three_values_is_withheld():
    points = records(200, 6)
    points[12:, 0] = points[3:, 1] = np.nan
    state, upload = summarize(points, kind="table")
    counts = np.bincount(state["pieces"][:12], minlength=len(upload["sizes"]))
    assert np.array_equal(np.isnan(piece_means(upload)[:, 0]), counts < 3)
    assert np.isnan(piece_means(upload)[:, 1]).all() and upload["centre"][1] == 0


@pytest.mark.parametrize(("name", "settings"), METHODS[1:])
def test_no_donor_dominates_a_piece(name, settings):
    points, donors = records(600), np.maximum(np.arange(600) - 560, 0)
    points[donors == 0, :15] *= 3
    points[donors > 0, 15:] *= 3
    upload = summarize(points, name, donors, **settings)[1]
    means = piece_means(upload) if "sizes" in upload else abs(upload["vectors"])
    assert (means[:, :15].mean(axis=1) < means[:, 15:].mean(axis=1)).all()


def test_an_axis_that_rests_on_one_record_does_not_give_it():
    rng = np.random.default_rng(0)
    points = unit_rows(np.vstack((rng.standard_normal(200), rng.normal(3, 1, (11, 200)))))

    def closest(amount):
        blur = Blur(points, np.zeros(12, int), None, "", amount)
        return abs(unit_rows(blur.axes(points, [2], record_worth(points))[0]) @ points[0]).max()

    assert closest(0) > 0.99 and closest(1) < 0.9


def test_winsorising_agrees_with_scipy_and_between_forms():
    points = np.random.default_rng(0).standard_t(1, (100, 7))
    inner = np.asarray(mstats.winsorize(points, (0.04, 0.04), axis=0))
    margin = np.ptp(inner, axis=0) / 2
    expected = np.clip(points, inner.min(axis=0) - margin, inner.max(axis=0) + margin)
    assert np.allclose(winsorised(points), expected)
    few = points[:60] * (abs(points[:60]) > 1)
    assert np.allclose(winsorised(sparse.csr_array(few)).toarray(), winsorised(few))
    assert np.allclose(record_worth(sparse.csr_array(few)), record_worth(few))
    assert secret_stream(sparse.csr_array(few)).random() == secret_stream(few).random()

"""The sensitivities, the accounting, and that the records reach an upload in no other way."""

import numpy as np
import pytest
from opendp import combinators, domains, measurements, metrics, mod
from scipy import sparse

from fedsc import FedSCPlus, InputError
from fedsc.evaluation.scores import accuracy
from fedsc.federation import privacy
from fedsc.federation.privacy import Budget, SecretRandomness, concentrated
from fedsc.federation.round import Round
from fedsc.methods.fed_sc_plus import METHOD
from fedsc.methods.fed_sc_plus.kinds import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::fedsc.errors.FedSCWarning")
WIDTH = 12


def records(seed, size):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=size)
    return 1.0 * rng.poisson(np.where(np.arange(WIDTH) // 4 == labels[:, None], 30, 4)), labels


def settings(kind, epsilon=4):
    bounds = {"bounds": [(0, 60)] * WIDTH} if kind == "table" else {}
    return {"n_clusters": 3, "kind": kind, "epsilon": epsilon} | bounds


def summarize(kind, points, donors=None, **options):
    round_ = Round(METHOD, METHOD.settings(**settings(kind)), 0)
    return round_.summarize("a", points, donors, **options)[1]


def added_units(points):
    """Each an array of one unit's records."""
    rng = np.random.default_rng(1)
    lone = [points[:1], 0 * points[:1], np.eye(WIDTH)[:1] * 1e30, rng.random((1, WIDTH)) * 1e-9]
    return [*lone, np.tile(points[0], (300, 1)), 1e6 * rng.random((80, WIDTH)), records(2, 200)[0]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.slow
def test_given_the_same_releases_a_neighbour_differs_by_at_most_one_and_sends_the_same(
    kind, form, monkeypatch
):
    points, donors = records(0, 900)[0], np.arange(900) // 2
    release, log = Budget._release, []

    def recording(self, values, share):
        log.append((values, share, release(self, values, share)))
        return log[-1][2].copy()

    def replaying(self, values, share):
        exact, spent, noisy = next(earlier)
        release(self, values, share)  # so that the same random numbers follow
        assert share == spent
        moves.append(np.linalg.norm(values - exact))
        return noisy.copy()

    monkeypatch.setattr(Budget, "_release", recording)
    upload = summarize(kind, form(points), donors)
    assert len(upload["sizes"]) > 2
    assert sum(share for _, share, _ in log) == pytest.approx(1)
    monkeypatch.setattr(Budget, "_release", replaying)
    for unit in added_units(points):
        earlier, moves = iter(log), []
        more = np.append(np.full(len(unit), 999), donors)
        other = summarize(kind, form(np.vstack((unit, points))), more)
        assert len(moves) == len(log)
        assert 0.999 < max(moves) < 1 + 1e-6
        assert {n: a.tobytes() for n, a in other.items()} == {
            n: a.tobytes() for n, a in upload.items()
        }


@pytest.mark.parametrize("epsilon", [0.01, 0.5, 4, 16, 100])
@pytest.mark.parametrize("delta", [1e-12, 1e-6, 1e-3])
def test_the_accounting_agrees_with_opendp(epsilon, delta):
    mod.enable_features("contrib")
    space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T=float)
    shares = 0.2, 0.3, 0.5
    steps = [
        measurements.make_gaussian(*space, privacy.deviation(epsilon, delta, share))
        for share in shares
    ]
    compose = getattr(combinators, "make_composition", None) or combinators.make_basic_composition
    whole = compose(steps)  # a site's OpenDP 0.13 has only the older name
    assert whole.map(1.001) == pytest.approx(concentrated(epsilon, delta))
    proven = combinators.make_zCDP_to_approxDP(whole).map(1.001).epsilon(delta)
    assert 0.999 * epsilon < proven <= epsilon * (1 + 1e-9)


@pytest.mark.parametrize("rng", [np.random.default_rng(0), SecretRandomness()])
def test_the_noise_has_the_stated_deviation_and_the_budget_ends(rng):
    budget = Budget(2, 1e-6, np.arange(5), rng)
    noise = budget.counts(np.zeros(5, int), 5001, 0.6)[1:]
    assert noise.std() == pytest.approx(1.001 / np.sqrt(1.2 * concentrated(2, 1e-6)), rel=0.07)
    with pytest.raises(RuntimeError, match="cannot spend"):
        budget.counts(np.zeros(5, int), 1, 0.5)


def test_a_real_site_takes_all_its_noise_from_the_exact_sampler(monkeypatch):
    points, drawn, sampler = records(0, 600)[0], [], privacy._with_exact_noise
    monkeypatch.setattr(privacy, "_with_exact_noise", lambda *a: drawn.append(a) or sampler(*a))
    seeded = [summarize("signal", points)["vectors"].tobytes() for _ in range(2)]
    assert seeded[0] == seeded[1] and not drawn
    first = summarize("signal", points, secret=True)["vectors"]
    rho = sum((1.001 * privacy._GRID / scale) ** 2 / 2 for _, scale in drawn)
    assert rho == pytest.approx(concentrated(4, 1e-6))
    assert first.tobytes() != summarize("signal", points, secret=True)["vectors"].tobytes()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_large_sites_are_clustered_and_small_ones_send_nothing(kind):
    devices, truth = zip(*(records(s, n) for s, n in enumerate((700, 700, 700, 3, 0))), strict=True)
    model = FedSCPlus(**settings(kind), random_state=0).fit(list(devices))
    assert accuracy(np.concatenate(truth), np.concatenate(model.labels_)) > 99
    assert np.median(model.confidence_[0]) > 0.9
    assert not len(summarize(kind, devices[3])["vectors"])


def test_a_private_table_needs_a_pair_of_bounds_for_each_feature():
    devices = [records(0, 100)[0]]
    with pytest.raises(InputError, match="public bounds"):
        FedSCPlus(3, kind="table", epsilon=1).fit(devices)
    with pytest.raises(InputError, match="each of the 12 features"):
        FedSCPlus(3, kind="table", epsilon=1, bounds=[(0, 1)]).fit(devices)


@pytest.mark.slow
def test_small_noisy_pieces_of_counts_take_no_cluster_of_their_own():
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-1, 1, 600) * rng.lognormal(0, 0.6, (6, 600))
    truth = rng.choice(6, 6000, p=[0.35, 0.25, 0.15, 0.12, 0.08, 0.05])
    devices = np.split(rng.poisson(rates[truth]), 4)
    models = (FedSCPlus(6, kind="counts", epsilon=4, random_state=seed) for seed in range(4))
    assert np.mean([accuracy(truth, np.concatenate(m.fit_predict(devices))) for m in models]) > 85

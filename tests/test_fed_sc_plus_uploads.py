"""What leaves a device: the floor on a piece's size, and the checks of an untrusted upload."""

import numpy as np
import pytest
from helpers import subspace_points

from fedsc import FedSCWarning, InputError
from fedsc.federation.messages import Upload
from fedsc.federation.round import Round
from fedsc.methods import load_method

OVER_SEGMENTING = {
    "fed-sc-plus": {},
    "fed-sc": {"local_clusters": 12, "subspace_dim": 1},
    "k-fed": {"local_clusters": 12},
}
POINTS = subspace_points(0, each=25, dimension=6, noise=0.1)[0]


def summarize(name, points, groups=None, **settings):
    method = load_method(name)
    chosen = method.settings(n_clusters=4, **OVER_SEGMENTING[name], **settings)
    return Round(method, chosen, 0).summarize("a", points, groups)


def check(upload, **settings):
    method = load_method("fed-sc-plus")
    method.check_upload(upload, method.settings(**settings))


@pytest.mark.parametrize("name", OVER_SEGMENTING)
class TestFloor:
    def test_small_pieces_are_merged_and_keep_their_points(self, name):
        pieces = summarize(name, POINTS, min_cluster_size=10)[0]["pieces"]
        assert pieces.min() == 0 and pieces.max() > 0
        assert np.bincount(pieces).min() >= 10

    def test_copies_count_once(self, name):
        copied = np.vstack([POINTS, np.tile(POINTS[:3], (20, 1)), 2 * POINTS[:3]])
        pieces = summarize(name, copied, min_cluster_size=10)[0]["pieces"]
        assert np.bincount(pieces[: len(POINTS)], minlength=pieces.max() + 1).min() >= 10

    def test_donors_count_in_place_of_points(self, name):
        donors = np.argsort(np.argsort(POINTS[:, 0])) // 4
        pieces = summarize(name, POINTS, donors, min_cluster_size=10)[0]["pieces"]
        assert min(len(set(donors[pieces == piece])) for piece in set(pieces)) >= 10

    @pytest.mark.parametrize(
        ("points", "groups"),
        [(POINTS[:9], None), (np.tile(POINTS[:9], (5, 1)), None), (POINTS, np.arange(100) % 9)],
    )
    def test_a_device_below_the_floor_sends_nothing(self, name, points, groups):
        state, upload = summarize(name, points, groups, min_cluster_size=10)
        assert upload["vectors"].shape == (0, POINTS.shape[1])
        assert (state["pieces"] == -1).all()


@pytest.mark.parametrize("name", ["fed-sc", "k-fed"])
def test_the_other_methods_have_no_floor_by_default_and_warn_under_one(name):
    assert np.bincount(summarize(name, POINTS)[0]["pieces"]).min() < 10
    method = load_method(name)
    settings = method.settings(n_clusters=4, min_cluster_size=10)
    with pytest.warns(FedSCWarning, match="9 point.*fewer than min_cluster_size"):
        method.summarize(POINTS[:9], None, settings, np.random.default_rng(0))


def test_the_floor_cannot_go_below_three():
    with pytest.raises(InputError, match="min_cluster_size"):
        load_method("fed-sc-plus").settings.parse({"min_cluster_size": 2})


@pytest.mark.parametrize("groups", [None, np.arange(100) % 11])
def test_a_piece_sends_at_most_a_third_as_many_directions_as_it_has_members(groups):
    state, upload = summarize("fed-sc-plus", POINTS, groups)
    members = np.arange(100) if groups is None else groups
    sizes = [len(set(members[state["pieces"] == p])) for p in range(state["pieces"].max() + 1)]
    assert upload["sizes"].tolist() == sizes
    assert np.array_equal(np.bincount(upload["owners"]), np.minimum(upload["sizes"] // 3, 10))


@pytest.mark.parametrize("points", [POINTS, np.abs(POINTS), POINTS[:2], POINTS[:0]])
def test_honest_uploads_pass_and_repeat_byte_for_byte(points):
    first, second = (summarize("fed-sc-plus", points)[1] for _ in range(2))
    check(first)
    assert all(first[name].tobytes() == second[name].tobytes() for name in first)


def test_server_keys_do_not_change_the_upload():
    method = load_method("fed-sc-plus")
    changed = {"n_clusters": "auto", "reply": "labels", "channel_noise": 1, "quantize_bits": 2}
    changed["batch"] = "on"
    assert set(changed) == method.settings.server_keys
    other = Round(method, method.settings(**changed), 0).summarize("a", POINTS)[1]
    assert np.array_equal(other["vectors"], summarize("fed-sc-plus", POINTS)[1]["vectors"])


@pytest.mark.parametrize(
    ("name", "spoil", "complaint"),
    [
        ("ids", lambda _: np.arange(3), "it holds"),
        ("owners", lambda old: old.astype(np.float32), "owners is float32"),
        ("seen", lambda _: np.ones((1, 1), np.float32), "it holds"),
        ("owners", lambda old: old[1:], "owners has shape"),
        ("owners", lambda old: old - 1, "owners does not list"),
        ("owners", lambda old: old * 2**20, "owners does not list"),
        ("owners", lambda old: old[::-1], "ascending"),
        ("sizes", lambda old: old[:, None], "not 1-D"),
        ("sizes", lambda old: -old, "below min_cluster_size"),
        ("sizes", lambda old: old * 0 + 10, "more vectors than a third"),
        ("links", lambda old: old[1:], "links has shape"),
        ("links", np.triu, "not symmetric"),
        ("links", lambda old: old + 1, "zero diagonal"),
        ("two_sided", lambda old: old[:0], "two_sided has shape"),
        ("two_sided", lambda old: old + 1, "two_sided has a value outside 0 to 1"),
        ("two_sided", lambda old: old * 0, "several vectors"),
        ("structure", lambda old: -abs(old) - 30, "structure has a value outside"),
        ("vectors", lambda old: old * 0, "zero or longer"),
        ("vectors", lambda old: old * 30, "zero or longer"),
    ],
)
def test_a_spoilt_upload_is_refused(name, spoil, complaint):
    upload = summarize("fed-sc-plus", POINTS)[1]
    with pytest.raises(InputError, match=complaint):
        check(Upload(upload, **{name: spoil(upload.get(name))}))

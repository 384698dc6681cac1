import numpy as np
import pytest
from scipy.stats import rankdata

from edge_reid.evaluate.scratch import code_matcher
from edge_reid.model.codes import pack_signs
from edge_reid.model.encoder import Encoder
from edge_reid.model.members import Member
from edge_reid.model.threshold import Threshold
from edge_reid.search.fusion import fuse

BITS = (64, 128, 256)


def encoder(fusion, weights=(1, 1, 1)):
    return Encoder(map(Member, "abc", "xxx", BITS, weights), {}, fusion)


def signs(count, seed=0):
    return np.random.default_rng(seed).choice([-1, 1], (count, sum(BITS)))


def apart(query, gallery):
    return np.stack([part.sum(axis=1) for part in np.split(query != gallery, [64, 192], axis=1)])


@pytest.mark.parametrize("members", [2, 3, 6])
@pytest.mark.parametrize("kind", [int, float])
def test_the_vote_is_the_median_rank_and_the_distance_only_breaks_ties(members, kind):
    distances = np.random.default_rng(0).integers(0, 40, (members, 200)).astype(kind)
    medians = np.median(rankdata(distances, "max", axis=1), axis=0)
    order = fuse("vote", distances, [1] * members).argsort(kind="stable")
    assert order.tolist() == np.lexsort((distances.sum(axis=0), medians)).tolist()


@pytest.mark.parametrize(
    ("fusion", "weights"),
    [("concat", (1, 1, 1)), ("weighted-triplet", (1, 0.31, 0.017)), ("vote", (1, 1, 1))],
)
def test_the_search_ranks_as_the_fusion_does_among_the_rows_that_are_left(fusion, weights):
    gallery, (query,) = signs(300), signs(1, seed=1)
    matcher = code_matcher(encoder(fusion, weights), pack_signs(gallery), np.arange(300))
    matcher.remove(np.arange(0, 300, 3))
    left = np.flatnonzero(matcher.alive & (among := np.arange(300) % 5 > 0))
    expected = left[fuse(fusion, apart(query, gallery[left]), weights).argsort(kind="stable")]
    found = matcher.match_code(pack_signs(query), top=10, among=among).candidates
    assert [candidate.row for candidate in found] == expected[:10].tolist()
    assert sorted((c.score for c in found), reverse=True) == [c.score for c in found]
    assert np.array_equal(matcher.state()["joined"][left], pack_signs(gallery)[left])


def test_a_member_of_little_weight_cannot_spoil_a_match():
    gallery, threshold = signs(50), Threshold(0.8, 0, 0.9)
    query = np.concatenate([gallery[7, :192], -gallery[7, 192:]])
    owners = [
        code_matcher(each, pack_signs(gallery), np.arange(50), threshold)
        .match_code(pack_signs(query))
        .owner
        for each in (encoder("concat"), encoder("weighted-accuracy", (1, 1, 0.001)))
    ]
    assert owners == [None, 7]


def test_where_the_vote_and_the_distance_disagree_the_answer_is_unknown():
    (query,), gallery = signs(1), signs(1).repeat(2, axis=0)
    gallery[0, 192:232] *= -1  # first for two members, and far for the third
    gallery[1, [0, 64]] *= -1
    matcher = code_matcher(
        encoder("vote"), pack_signs(gallery), np.arange(2), Threshold(0.5, 0, 0.9)
    )
    found = matcher.match_code(pack_signs(query), top=2)
    assert (found.owner, [candidate.row for candidate in found.candidates]) == (None, [0, 1])


def test_a_rival_that_the_vote_ranks_last_still_vetoes():
    (query,), gallery = signs(1), signs(1).repeat(3, axis=0)
    for code, flips in zip(gallery, [(16, 32, 64), (26, 52, 104), (28, 56, 5)], strict=True):
        for start, count in zip((0, 64, 192), flips, strict=True):
            code[start : start + count] *= -1
    matcher = code_matcher(
        encoder("vote"), pack_signs(gallery), np.arange(3), Threshold(0.3, 0, 0.9)
    )
    found = matcher.match_code(pack_signs(query), top=3)
    assert (found.owner, [candidate.row for candidate in found.candidates]) == (None, [0, 1, 2])
    assert matcher.match_code(pack_signs(query), among=np.arange(3) < 2).owner == 0

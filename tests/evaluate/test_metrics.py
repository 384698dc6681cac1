import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_reid.evaluate.metrics import Ranking, rank, rank_k

PHOTOS = st.lists(st.tuples(st.integers(-2, 4), st.sampled_from(["false", "ignored", "true"])))


@settings(deadline=None, database=None)
@given(PHOTOS)
def test_ranking_equals_sorting_with_false_photos_first_among_equals(photos):
    distances = np.array([distance for distance, _ in photos], int)
    true, false = (np.array([k == kind for _, k in photos], bool) for kind in ("true", "false"))
    order = [kind for _, kind in sorted(photos) if kind != "ignored"]
    ranks = [place for place, kind in enumerate(order, 1) if kind == "true"]
    found = rank(distances, true, false)
    if not ranks:
        assert found is None
        return
    precision = np.mean([hits / place for hits, place in enumerate(ranks, 1)])
    assert found == Ranking(ranks[0], pytest.approx(precision), len(ranks) / ranks[-1])


def test_equal_distances_put_the_right_answer_last():
    true = np.arange(10) == 0
    assert rank(np.zeros(10), true, ~true) == Ranking(10, 0.1, 0.1)


def test_rank_k_counts_queries_answered_within_k():
    rankings = [Ranking(first, 0, 0) for first in (1, 2, 5, 6)]
    assert [rank_k(rankings, k) for k in (1, 5, 10)] == [0.25, 0.75, 1]

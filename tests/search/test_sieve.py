import numpy as np
import pytest

from edge_reid.search.hamming import CodeTable
from edge_reid.search.sieve import Sieve

WORDS = 128


@pytest.fixture(scope="module")
def codes():
    """Ten noisy copies of each of 300 codes."""
    rng = np.random.default_rng(0)
    noise = np.bitwise_and.reduce(rng.integers(0, 2**64, (2, 3000, WORDS), np.uint64))
    return np.tile(rng.integers(0, 2**64, (300, WORDS), np.uint64), (10, 1)) ^ noise


def filled(kind, codes, hidden=()):
    table = kind(WORDS)
    for part in np.split(codes, [1, 2, len(codes) // 2]):
        table.append(part)
    table.hide(np.array(hidden, int))
    return table


@pytest.mark.parametrize(("rows", "k"), [(0, 3), (5, 9), (200, 50), (3000, 8)])
def test_it_finds_what_the_exact_search_finds(codes, rows, k):
    hidden = [row for row in (1, 300, 600) if row < rows]
    sieve, exact = (filled(kind, codes[:rows], hidden) for kind in (Sieve, CodeTable))
    for found, expected in zip(
        sieve.nearest(codes[:4], k), exact.nearest(codes[:4], k), strict=True
    ):
        assert found.tolist() == expected.tolist()
    assert sieve.distances(codes[0]).tolist() == exact.distances(codes[0]).tolist()
    assert np.array_equal(sieve.codes(), codes[:rows])


def test_asking_for_every_row_gives_every_visible_one(codes):
    _, (rows,) = filled(Sieve, codes, [7]).nearest(codes[:1], 5000)
    assert sorted(rows) == [row for row in range(3000) if row != 7]


def test_a_code_of_another_length_is_refused(codes):
    with pytest.raises(ValueError, match="128 words"):
        filled(Sieve, codes).distances(codes[0, :127])

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_reid.jit import popcount
from edge_reid.search import hamming
from edge_reid.search.hamming import HIDDEN, MAX_WORDS, CodeTable


def random_codes(count, words, seed=0, top=2**64):
    return np.random.default_rng(seed).integers(0, top, (count, words), np.uint64)


def table_of(codes, hidden=()):
    table = CodeTable(codes.shape[1])
    table.append(codes)
    table.hide(hidden)
    return table


def plain_distances(codes, query):
    return np.unpackbits((codes ^ query).view(np.uint8), axis=1).sum(axis=1)


def assert_exact(codes, queries, k, hidden=(), threads=1):
    distances, rows = table_of(codes, hidden).nearest(queries, k, threads)
    visible = np.setdiff1d(np.arange(len(codes)), hidden)
    assert distances.shape == rows.shape == (len(queries), min(k, len(visible)))
    assert (distances.dtype, rows.dtype) == (np.int32, np.int64)
    for index, query in enumerate(queries):
        expected = plain_distances(codes, query)
        best = visible[np.argsort(expected[visible], kind="stable")[:k]]
        np.testing.assert_array_equal(rows[index], best)
        np.testing.assert_array_equal(distances[index], expected[best])


@numba.njit
def count_bits(word):
    return popcount(word)


@settings(deadline=None)
@given(st.integers(0, 2**64 - 1))
def test_popcount_counts_set_bits(word):
    assert count_bits(np.uint64(word)) == word.bit_count()


@settings(max_examples=150, deadline=None)
@given(
    count=st.integers(0, 1200),
    words=st.integers(1, 9),
    queries=st.integers(0, 9),
    k=st.integers(0, 50),
    top=st.sampled_from([1, 4, 2**64]),  # small values make ties
    hidden_share=st.sampled_from([0, 0.3, 0.95, 1]),
    seed=st.integers(0, 2**32),
)
def test_nearest_equals_a_stable_sort(count, words, queries, k, top, hidden_share, seed):
    codes = random_codes(count + queries, words, seed, top)
    hidden = np.flatnonzero(np.random.default_rng(seed).random(count) < hidden_share)
    assert_exact(codes[:count], codes[count:], k, hidden)


@pytest.mark.parametrize("k", [1, 10, 32, 33, 60, 5000])
@pytest.mark.parametrize(("count", "words", "top"), [(5000, 1, 16), (700, 128, 2**64)])
def test_nearest_is_exact_over_many_chunks(count, words, top, k):
    codes = random_codes(count + 5, words, top=top)
    assert_exact(codes[5:], codes[:5], k, hidden=np.arange(count // 2))
    assert_exact(codes[5:], codes[:5], k)


@pytest.mark.parametrize("threads", [2, 3, 50])
@pytest.mark.parametrize("hidden", [(), range(3, 990)])
def test_threads_do_not_change_the_answer(monkeypatch, threads, hidden):
    monkeypatch.setattr(hamming, "THREAD_WORDS", 1)
    assert_exact(random_codes(1000, 2, top=8), random_codes(5, 2, 1, top=8), 10, hidden, threads)


def test_many_threads_may_search_at_once():
    codes = random_codes(5000, 4)
    table = table_of(codes)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda queries: table.nearest(queries, 1)[1], np.split(codes, 50))
    np.testing.assert_array_equal(np.concatenate(list(answers)).ravel(), np.arange(5000))


def test_the_longest_codes_do_not_overflow():
    codes = np.zeros((1, MAX_WORDS), np.uint64)
    assert table_of(codes).nearest(~codes, 1)[0].item() == 64 * MAX_WORDS < HIDDEN


@pytest.mark.parametrize("words", [1, 2, 4, 7, 128])
def test_all_zeros_and_all_ones_are_found_among_more_queries_than_one_batch(words):
    ends = np.array([[0], [2**64 - 1]], np.uint64).repeat(words, axis=1)
    codes = np.concatenate([ends, random_codes(600, words), ends])
    assert_exact(codes, codes[-70:], 1)
    assert_exact(np.tile(ends, (300, 1)), ends, 20, hidden=np.arange(0, 600, 2))


def test_distances_cover_every_row_and_mark_hidden_ones():
    codes = random_codes(70, 3)
    expected = plain_distances(codes, codes[0])
    expected[[0, 31, 69]] = HIDDEN
    distances = table_of(codes, [0, 31, 69]).distances(codes[0])
    assert distances.dtype == np.int32
    np.testing.assert_array_equal(distances, expected)


@settings(max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 300), max_size=8))
def test_codes_come_back_however_they_were_appended(sizes):
    codes = random_codes(sum(sizes), 3)
    table = CodeTable(3)
    for batch in np.split(codes, np.cumsum(sizes, dtype=int)):
        table.append(batch)
    assert len(table) == len(table.distances(np.zeros(3, np.uint64))) == len(codes)
    np.testing.assert_array_equal(table.codes(), codes)


def test_a_hidden_row_keeps_its_number_and_code_as_the_table_grows():
    codes = random_codes(100, 2)
    table = table_of(codes[:10], hidden=[3, 3])
    table.append(codes[10:])
    table.hide([3])
    assert len(table) == 100
    assert sorted(table.nearest(codes[3:4], 100)[1][0]) == [*range(3), *range(4, 100)]
    np.testing.assert_array_equal(table.codes(), codes)


def test_views_and_read_only_codes_serve_as_well():
    codes = random_codes(40, 4)
    assert_exact(codes[::2], np.asfortranarray(codes[:5]), 3)
    codes.flags.writeable = False
    assert_exact(codes, codes[:5], 3)


@pytest.mark.parametrize(
    "codes", [random_codes(2, 3), random_codes(1, 4)[0], random_codes(2, 4).astype(np.uint8)]
)
def test_other_codes_are_refused(codes):
    table = table_of(random_codes(5, 4))
    for call in (table.append, lambda codes: table.nearest(codes, 1)):
        with pytest.raises(ValueError, match=r"uint64\[n, 4\]"):
            call(codes)


def test_a_query_of_another_length_is_refused():
    with pytest.raises(ValueError, match="uint64"):
        CodeTable(4).distances(np.zeros(3, np.uint64))


@pytest.mark.parametrize("rows", [[5], [-1], [0.5], [True]])
def test_rows_that_do_not_exist_are_refused(rows):
    table = table_of(random_codes(5, 4))
    with pytest.raises(IndexError, match="below 5"):
        table.hide(rows)


@pytest.mark.parametrize("words", [0, MAX_WORDS + 1])
def test_impossible_code_lengths_are_refused(words):
    with pytest.raises(ValueError, match="1 to 1023 words"):
        CodeTable(words)


@pytest.mark.parametrize(("k", "threads"), [(-1, 1), (1, 0)])
def test_impossible_counts_are_refused(k, threads):
    with pytest.raises(ValueError, match="at least"):
        CodeTable(1).nearest(random_codes(1, 1), k, threads)

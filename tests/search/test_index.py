import tracemalloc

import numpy as np
import pytest

from edge_reid.model.codes import pack_signs
from edge_reid.search.index import SIZE, START, PointIndex
from edge_reid.search.voting import poll

POINTS = 40


def outputs_and_offsets(row):
    rng = np.random.default_rng(row)
    return rng.standard_normal((POINTS, 128), np.float32), rng.uniform(-70, 70, (POINTS, 2)).astype(
        "f4"
    )


def filled(rows, photo_of=outputs_and_offsets):
    index, alive = PointIndex(), np.ones(rows, bool)
    for row in range(rows):
        outputs, offsets = photo_of(row)
        index.add(row, pack_signs(outputs), offsets, alive)
    return index, alive


def leaders(index, alive, row, shift=0, owners=None):
    outputs, offsets = outputs_and_offsets(row)
    outputs += np.random.default_rng(1 + row).normal(0, 0.4, outputs.shape).astype("f4")
    owners = np.arange(len(alive)) if owners is None else owners
    return poll(index, outputs, offsets + np.float32(shift), 50, 12, alive, owners).leaders


@pytest.mark.parametrize("rows", [1, 2, 30, 3000])
def test_a_noisy_query_finds_its_photo_at_every_size(rows):
    index, alive = filled(rows)
    assert index.count == index.lists[:, SIZE].sum() == rows * POINTS
    for row in {0, rows // 2, rows - 1}:
        (best, votes), *rest = leaders(index, alive, row, shift=20)
        assert best == row
        assert votes > 5 * max([1, *(other for _, other in rest)])


def test_growing_and_repacking_keep_every_code():
    index, alive = filled(500)
    index.repack(alive)
    held = np.concatenate(
        [index.entries[start : start + size, 0] for start, size, _ in index.lists]
    )
    given = np.concatenate([pack_signs(outputs_and_offsets(row)[0])[:, 0] for row in range(500)])
    assert sorted(held) == sorted(given)


def test_a_removed_photo_gets_no_vote_and_repacking_erases_it():
    index, alive = filled(50)
    alive[7] = False
    assert 7 not in dict(leaders(index, alive, 7))
    index.repack(alive)
    assert not np.isin(pack_signs(outputs_and_offsets(7)[0])[:, 0], index.entries).any()
    assert leaders(index, alive, 8)[0][0] == 8


def test_repacking_takes_no_second_copy():
    index, alive = filled(3000)
    index.repack(alive)
    alive[::2] = False
    tracemalloc.start()
    index.repack(alive)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < index.count * index.entries[0].nbytes / 4
    assert leaders(index, alive, 2999)[0][0] == 2999


def test_codes_far_from_their_place_do_not_count():
    index, alive = filled(20)
    assert dict(leaders(index, alive, 3, shift=75)).get(3, 0) < 3


def test_codes_that_every_identity_has_give_no_votes_but_those_of_one_identity_do():
    index, alive = filled(30, lambda _: outputs_and_offsets(0))
    assert leaders(index, alive, 0) == []
    assert leaders(index, alive, 0, owners=np.zeros(30, np.int64))[0][1] > 10


def test_lists_that_point_past_the_entries_are_refused():
    index, _ = filled(20)
    index.lists[-1, START] = len(index.entries)
    with pytest.raises(ValueError, match="do not fit"):
        PointIndex(index.lists, index.entries)

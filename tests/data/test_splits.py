from pathlib import Path

import pytest

from edge_reid.data.layouts import Sample
from edge_reid.data.splits import split_identities
from edge_reid.errors import UsageError


def samples(count):
    return [Sample(Path(f"{n}/{view}.jpg"), str(n)) for n in range(count) for view in range(3)]


def identities(part):
    return {sample.identity for sample in part}


@pytest.mark.parametrize(
    ("count", "share", "held"),
    [(50, 0.2, 10), (2, 0.01, 1), (2, 0.99, 1), (1, 0.5, 0), (0, 0.5, 0), (5, 0, 0), (5, 1, 5)],
)
def test_whole_identities_are_held_out(count, share, held):
    kept, held_out = split_identities(samples(count), share, seed=0)
    assert len(identities(held_out)) == held
    assert identities(kept).isdisjoint(identities(held_out))
    assert {*kept, *held_out} == set(samples(count))


def test_the_seed_decides_and_the_order_does_not():
    split = split_identities(samples(50), 0.2, seed=1)
    assert split == split_identities(reversed(samples(50)), 0.2, seed=1)
    assert split != split_identities(samples(50), 0.2, seed=2)


def test_a_percentage_is_refused():
    with pytest.raises(UsageError, match="from 0 to 1"):
        split_identities(samples(5), 20, seed=0)

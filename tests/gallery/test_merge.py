import random
from contextlib import closing
from functools import reduce

import pytest

from edge_reid import EdgeReidError, Gallery
from edge_reid.gallery.labels import Label, join
from edge_reid.gallery.sightings import Sightings
from edge_reid.gallery.store import Store


@pytest.mark.parametrize(("name", "into"), [("block-1", "twin"), ("twin", "block-1")])
def test_a_merge_reaches_open_galleries_and_old_indexes(
    gallery, blocks, photo, index, answers, name, into
):
    gallery.enroll("twin", photo(1, 2), force=True)
    assert answers(blocks, 0) == ["block-0"]  # which writes the index
    with Gallery(blocks) as other:
        other.merge(name, into)
    assert gallery.identities()[into] == 2
    assert name not in gallery.identities()
    assert [gallery.match(photo(1, 1)).identity, *answers(blocks, 1)] == [into, into]
    assert gallery.check() == []
    gallery.remove(into)
    assert gallery.match(photo(1, 2)).identity is None


@pytest.mark.parametrize("into", ["block-0", "nobody"])
def test_a_merge_needs_two_identities(gallery, into):
    with pytest.raises(EdgeReidError, match=into):
        gallery.merge("block-0", into)
    assert len(gallery.identities()) == 4


def test_sightings_follow_a_merge_and_go_with_a_removal(gallery, blocks):
    with closing(Store(blocks)) as store, Sightings(blocks) as seen:
        for name in ("block-0", "block-1", "block-2"):
            seen.add("dock", "named", identity=store.existing(name)[1], name=name)
        gallery.merge("block-0", "block-1")
        assert len(seen.recent(identity=store.existing("block-1")[1])) == 2
        gallery.remove("block-1")
        assert [sighting.name for sighting in seen.recent()] == ["block-2"]


@pytest.mark.parametrize("seed", range(20))
def test_labels_join_alike_in_any_order_and_any_number_of_times(seed):
    chance, ids = random.Random(seed), [bytes([n]) for n in range(12)]
    labels = [Label(chance.choice(ids), chance.choice("abc"), chance.randrange(3)) for _ in ids]
    labels += [
        Label(ids[n], heir=chance.choice(ids[:n])) for n in chance.choices(range(1, 12), k=6)
    ]
    labels.append(Label(chance.choice(ids)))
    shuffled = chance.sample(2 * labels, 2 * len(labels))
    assert reduce(lambda held, label: join(held, [label]), shuffled, {}) == join({}, labels)

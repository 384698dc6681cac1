"""Random histories. Their photos are a few bytes, since sync carries them without looking."""

import random
import shutil
from contextlib import closing
from itertools import islice

import pytest

from benchmarks import chaos
from edge_reid import Gallery
from edge_reid.fleet import local, record, twins
from edge_reid.gallery.labels import last_heir
from edge_reid.gallery.ledger import new_id
from edge_reid.gallery.store import Store

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.matrix) for seed in range(1, 12))]


def change(store, chance, photos, merges, removed):
    """One random change, which is added to the account of what was acknowledged."""
    held = [row[0] for row in store.database.rows("SELECT id FROM identities ORDER BY number")]
    kind = chance.choice(["new"] * 3 + ["add", "rename", "merge", "merge", "remove"])
    some = chance.sample(held[-5:], 2) if len(held) > 1 else None
    if kind in ("new", "add") or not some:
        with store.database.transaction():
            identity = some[0] if some and kind == "add" else chance.randbytes(16)
            number = store.ledger.number_of(identity) or store.add_identity("new", identity)
            photo = store.add_photo(number, new_id(), b"jpeg")
            store.add_codes(photo, store.settings()[0], b"codes")
        photos[store.database.value("SELECT id FROM photos WHERE number = ?", photo)] = identity
    elif kind == "rename":
        store.rename(some[0], chance.randbytes(4).hex())
    elif kind == "merge":
        merges.append(set(store.merge(*some)))
    else:
        removed.update(store.remove(some[:1]))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_converges_and_loses_only_what_was_removed(fleet, monkeypatch, seed):
    for module in (local, record):
        monkeypatch.setattr(module, "BATCH", 3)
    monkeypatch.setattr(twins, "_twins", lambda *_: [])
    chance, photos, merges, removed = random.Random(seed), {}, [], set()
    Gallery(first := fleet.folder / "0.db").close()
    fleet.sync(first)
    fleet.back_up()
    paths = [first, fleet.device(1), fleet.device(2)]
    for _ in range(150):
        path, draw = chance.choice(paths), chance.random()
        if draw < 0.65:
            with closing(Store(path)) as store:
                change(store, chance, photos, merges, removed)
        elif draw < 0.94:
            with fleet.replica(path) as (replica, server):
                for _ in islice(replica.round(server), chance.choice([1, 2, 4, None])):
                    with closing(Store(path)) as store:  # in the middle of the round
                        if chance.random() < 0.15:
                            change(store, chance, photos, merges, removed)
        elif draw < 0.96:
            paths.append(shutil.copy(path, fleet.folder / f"{len(paths)}.db"))
        else:
            chance.choice([fleet.back_up, fleet.restore])()
    fleet.settle(*paths)
    fleet.settle(fleet.device("fresh"))

    group = {identity: {identity} for identity in photos.values()}
    for pair in merges:
        whole = set().union(*(group[identity] for identity in pair))
        group.update(dict.fromkeys(whole, whole))
    kept = {photo: min(group[i]) for photo, i in photos.items() if not group[i] & removed}
    assert 0 < len(kept) < len(photos)
    assert {photo: identity for identity, _, photo in chaos.contents(first)} == kept
    with closing(Store(first)) as store:
        labels = store.ledger.labels(group)
    assert all(last_heir(labels, identity) == min(group[identity]) for identity in group)


@pytest.mark.matrix
def test_devices_converge_through_kills_cuts_and_restarts(server, tmp_path):
    outcome = chaos.run(server, tmp_path, devices=4, changes=120)
    assert (outcome.apart, outcome.lost, outcome.undead) == (0, 0, 0)
    assert outcome.events["enrolled"] > outcome.events["removed"] > 0

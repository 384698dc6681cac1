import pytest

from edge_reid import Gallery
from edge_reid.fleet import choices, models
from edge_reid.model.encoder import Encoder
from edge_reid.model.file import load_model


def model_of(path):
    with Gallery(path) as gallery:
        return gallery.model


def rebuild(path, model):
    with Gallery(path) as gallery:
        gallery.rebuild(model)


def test_a_device_answers_with_the_old_model_until_it_has_rebuilt(
    fleet, gates, global_model, enroll, photo, monkeypatch
):
    monkeypatch.setattr(choices, "REBUILD_STEP", 2)
    rebuild(gates[0], global_model)
    enroll(gates[0], "under-new", 4)
    enroll(gates[1], "under-old", 5)
    fleet.sync(gates[0])
    with fleet.replica(gates[1]) as (replica, server):
        list(replica.round(server))
        assert replica.choices.rebuilding
        assert replica.gallery.model.blob == load_model().blob
        assert replica.gallery.match(photo(4, 1)).identity == "under-new"
    fleet.settle(*gates)
    for path in (*gates, fleet.device("new")):
        with Gallery(path) as gallery:
            assert gallery.model.blob == global_model.read_bytes()
            assert [gallery.match(photo(n)).identity for n in (4, 5)] == ["under-new", "under-old"]


def test_two_runtimes_share_the_codes_of_one_run(fleet, gates, enroll, answer, monkeypatch):
    jetson, pi = gates
    rebuild(pi, "builtin-tflite")
    enroll(pi, "at-pi", 4)
    enroll(jetson, "at-jetson", 5)
    with monkeypatch.context() as patch:
        patch.setattr(choices, "in_order", None)  # nothing is encoded again
        fleet.settle(*gates)
    assert [model_of(path).manifest.target for path in gates] == ["onnx", "tflite"]
    assert (answer(jetson, 4), answer(pi, 5)) == ("at-pi", "at-jetson")


def test_each_device_takes_the_export_for_its_runtime(fleet, gates, repack, cli):
    jetson, pi = gates
    rebuild(pi, "builtin-tflite")
    rebuild(jetson, repack(run="next"))
    tflite = repack(source="builtin-tflite", run="next")
    assert cli("sync", jetson, "--offer", tflite, fleet.url).status == 0
    fleet.sync(pi)
    assert model_of(pi).blob == tflite.read_bytes()


def test_codes_of_another_run_are_made_anew_though_they_would_fit(
    fleet, gates, repack, enroll, monkeypatch
):
    rebuild(gates[0], repack(run="next"))
    enroll(gates[1], "old", 4)
    fleet.sync(gates[1])
    encode, encoded = Encoder.encode, []
    monkeypatch.setattr(Encoder, "encode", lambda *a: encoded.append(a) or encode(*a))
    assert fleet.sync(gates[0])["received"] == len(encoded) == 1


def test_a_model_that_fails_here_leaves_the_old_one_in_use(fleet, gates, repack, enroll, answer):
    rebuild(gates[0], repack(run="next"))
    enroll(gates[0], "late", 4)
    fleet.sync(gates[0])
    fleet.sql("UPDATE edge_reid.models SET file = substr(file, 1, 9999)")
    assert fleet.sync(gates[1])["old_model"]
    assert "Keeping the old model" in fleet.told[-1]
    assert answer(gates[1], 4) == "late"


@pytest.mark.matrix
def test_of_two_new_models_all_take_the_same(fleet, gates, repack):
    for path, run in zip(gates, "ab", strict=True):
        rebuild(path, repack(run=run))
    fleet.settle(*gates)
    assert len({models.family(model_of(path)) for path in gates}) == 1


def test_an_empty_gallery_that_came_first_does_not_choose_the_model(fleet, blocks, repack):
    rebuild(blocks, repack(run="ours"))
    Gallery(empty := fleet.folder / "empty.db").close()
    fleet.settle(empty, blocks)
    assert [model_of(path).manifest.run for path in (empty, blocks)] == ["ours", "ours"]

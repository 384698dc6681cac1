import io
import sys
import zipfile

import numpy as np
import pytest

from edge_reid import GalleryError, ModelError
from edge_reid.features.photo import Photo
from edge_reid.model import file
from edge_reid.model.codes import STEPS_PER_PIXEL, Codes
from edge_reid.model.file import BUILT_IN, Model, load_model, pack_model

COLOR = {"name": "color", "input": "contrast", "bits": 256}


def part(name, source="builtin"):
    return zipfile.Path(BUILT_IN[source], name).read_bytes()


@pytest.mark.parametrize(("name", "target"), [("builtin", "onnx"), ("builtin-tflite", "tflite")])
def test_the_built_in_model_is_small_and_has_four_members(name, target):
    model = load_model(name)
    assert len(model.blob) <= 2_000_000
    assert model.manifest.target == target
    assert {m.name for m in model.manifest.members} == {"brightness", "color", "variance", "local"}


def test_packing_gives_the_same_bytes_each_time_and_loads_again():
    manifest = load_model().manifest
    nets = {name: part(f"nets/{name}.onnx") for name in manifest.nets}
    samples = {name: np.load(io.BytesIO(part(f"self-test/{name}.input.npy"))) for name in nets}
    digests = [b"a" * 16, b"b" * 16]
    blob = pack_model(manifest, nets, samples, digests)
    assert blob == pack_model(manifest, nets, samples, digests[::-1])
    model = Model(blob, "a model")
    assert (model.manifest, model.seen) == (manifest, {b"a" * 8, b"b" * 8})


@pytest.mark.parametrize("source", BUILT_IN)
@pytest.mark.parametrize("fault", [np.negative, np.zeros_like, lambda outputs: outputs * np.nan])
def test_the_self_test_refuses_a_runtime_that_computes_wrongly(monkeypatch, source, fault):
    load_net = file.load_net
    monkeypatch.setattr(file, "load_net", lambda *net: lambda rows: fault(load_net(*net)(rows)))
    with pytest.raises(ModelError, match="self-test"):
        load_model(source)


def test_the_self_test_refuses_another_members_net(repack):
    with pytest.raises(ModelError, match="color net fails the self-test"):
        load_model(repack({"nets/color.onnx": part("nets/variance.onnx")}))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda _: b"",
        lambda _: b"no model",
        lambda data: data[:-1000],
        lambda data: data[:50_000] + bytes([data[50_000] ^ 1]) + data[50_001:],
    ],
)
def test_a_damaged_file_is_refused_untouched(tmp_path, spoil):
    (path := tmp_path / "bad.reid").write_bytes(spoiled := spoil(BUILT_IN["builtin"].read_bytes()))
    with pytest.raises(ModelError, match=r"bad\.reid: it is damaged"):
        load_model(path)
    assert path.read_bytes() == spoiled


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 99}, "version 99.*upgrade"),
        ({"fusion": "future"}, "fusion 'future'.*upgrade"),
        ({"members": [COLOR | {"name": "future"}]}, "member 'future'.*upgrade"),
        ({"format": "other"}, "damaged"),
        ({"members": []}, "damaged"),
        ({"members": [COLOR, COLOR]}, "damaged"),
        ({"members": [COLOR | {"bits": 100}]}, "damaged"),
        ({"threshold": {"base": float("nan"), "growth": 0, "rival": 0.5}}, "damaged"),
        ({"parts": {"manifest.json": b"[]"}}, "damaged"),
        ({"parts": {"manifest.json": None}}, "damaged"),
        ({"parts": {"self-test/local.output.npy": None}}, "damaged"),
    ],
)
def test_a_newer_or_inconsistent_model_is_refused_with_the_reason(repack, change, reason):
    with pytest.raises(ModelError, match=reason):
        load_model(repack(**change))


def test_a_pickle_in_a_model_is_not_loaded(repack):
    given = np.load(io.BytesIO(part("self-test/color.input.npy")))
    np.save(pickled := io.BytesIO(), given.astype(object))
    with pytest.raises(ModelError, match="damaged"):
        load_model(repack({"self-test/color.input.npy": pickled.getvalue()}))


def test_a_missing_file_a_folder_and_a_broken_runtime_each_say_so(tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="No such file"):
        load_model(tmp_path / "missing.reid")
    with pytest.raises(ModelError, match="edge-reid export"):
        load_model(tmp_path)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ModelError, match="runtime does not load"):
        load_model()


def test_codes_survive_storage_and_a_cut_is_noticed(photo):
    codes = load_model().encoder.encode(Photo(photo(0)))
    stored = Codes.from_bytes(blob := codes.to_bytes())
    assert np.array_equal(stored.joined, codes.joined)
    assert np.array_equal(stored.local, codes.local)
    assert np.abs(stored.offsets - codes.offsets).max() <= 0.5 / STEPS_PER_PIXEL
    assert stored.shape == codes.shape
    for cut in (b"", blob[:-1]):
        with pytest.raises(GalleryError):
            Codes.from_bytes(cut)

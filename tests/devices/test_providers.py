"""No GPU takes part: each provider is the CPU's session, with a made-up speed or fault."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from edge_reid.model import providers
from edge_reid.model.file import load_model
from edge_reid.model.providers import CPU, CUDA, NAMES, TENSORRT

PROVIDER = {name: provider for provider, name in NAMES.items()}


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """`seconds` of a call and `faults`, by provider; `built` lists each GPU session's options."""
    state = SimpleNamespace(seconds={CPU: 10, CUDA: 5, TENSORRT: 2}, faults={}, built=[], now=0)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, blob, options, providers, **others):
            super().__init__(blob, options, providers=providers[-1:], **others)
            name, self.options = providers[0] if len(providers) > 1 else (None, {})
            self.name, self.provider = name, PROVIDER.get(name, CPU)
            state.built += [self.options] if name else []
            if state.faults.get(self.provider) == "raises":
                raise RuntimeError("no driver")

        def get_providers(self):
            return [] if state.faults.get(self.provider) == "dropped" else [self.name]

        def run(self, names, inputs):
            (rows,) = inputs.values()
            if most := self.options.get("trt_profile_max_shapes"):
                assert len(rows) <= int(most.split(":")[1].split("x")[0])
            seconds = state.seconds[self.provider]
            state.now += seconds(rows) if callable(seconds) else seconds
            sign = -1 if state.faults.get(self.provider) == "wrong" else 1
            return [sign * super().run(names, inputs)[0]]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: list(PROVIDER))
    monkeypatch.setattr(providers, "time", SimpleNamespace(perf_counter=lambda: state.now))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(providers.SWITCH, raising=False)
    return state


def in_use():
    return set(load_model().providers.values())


def test_each_net_gets_what_is_fastest_for_it_and_the_output_says_which(gpu, cli, blocks, photo):
    gpu.seconds[TENSORRT] = lambda rows: 2 if len(rows) > 100 else 20
    gpu.seconds[CUDA] = lambda rows: 5 if rows.size > 100_000 else 9
    done = cli("match", blocks, photo(2, 1), "--json")
    assert "brightness+color+variance on CPU; local on TensorRT; judge on CUDA)" in done.stderr
    assert done.records[0]["identity"] == "block-2"


@pytest.mark.parametrize("fault", ["wrong", "raises", "dropped"])
def test_a_faulty_provider_is_passed_over_though_it_won_before(gpu, fault):
    assert in_use() == {TENSORRT}
    gpu.faults[TENSORRT] = fault
    assert in_use() == {CUDA}
    gpu.faults[CUDA] = fault
    assert in_use() == {CPU}
    gpu.faults.clear()  # a GPU that was not up yet is tried again
    assert in_use() == {CUDA}


def test_a_later_start_builds_only_the_winner_from_its_own_cache(gpu, tmp_path):
    nets = len(load_model().providers)
    folders = [
        each["trt_engine_cache_path"] for each in gpu.built if "trt_engine_cache_path" in each
    ]
    assert len(set(folders)) == nets
    assert all(folder.startswith(str(tmp_path)) for folder in folders)
    gpu.built.clear()
    load_model()
    assert [each["trt_engine_cache_path"] for each in gpu.built] == folders


def test_a_gpu_that_lost_is_not_started_again(gpu):
    gpu.seconds[CPU] = 1
    assert in_use() == {CPU}
    gpu.built.clear()
    assert (in_use(), gpu.built) == ({CPU}, [])


def test_a_batch_beyond_the_engines_range_is_split(gpu, monkeypatch):
    rows = np.random.default_rng(0).standard_normal((500, 300), np.float32)
    on_gpu = load_model().encoder.nets["local"](rows)
    monkeypatch.setenv(providers.SWITCH, "0")
    model = load_model()
    assert model.providers == {}
    np.testing.assert_array_equal(on_gpu, model.encoder.nets["local"](rows))


def test_without_a_cache_the_gpu_still_serves(gpu, tmp_path):
    (tmp_path / "edge-reid").touch()
    assert in_use() == {CUDA}

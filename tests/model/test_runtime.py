import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import onnx
import pytest
import torch

from edge_reid.errors import MissingExtraError, ModelError
from edge_reid.export.convert import convert
from edge_reid.model.runtime import load_net

BATCH = 4
ROWS = np.random.default_rng(0).standard_normal((64, 12), dtype=np.float32)
WEIGHTS = np.random.default_rng(1).standard_normal((5, 12), dtype=np.float32)


@pytest.fixture(params=["onnx", "tflite"])
def target(request):
    return request.param


@cache
def blob_for(target):
    layer = torch.nn.Linear(12, 5, bias=False)
    layer.weight.data = torch.from_numpy(WEIGHTS)
    return convert(layer, ROWS, target, "fp32", BATCH)


@pytest.fixture
def net(target):
    return load_net(target, blob_for(target))


@pytest.mark.parametrize("count", [0, 1, BATCH, BATCH + 1, 3 * BATCH])
def test_a_net_takes_any_number_of_rows(net, count):
    outputs = net(ROWS[:count])
    assert (outputs.dtype, outputs.shape) == (np.float32, (count, 5))
    np.testing.assert_allclose(outputs, ROWS[:count] @ WEIGHTS.T, atol=1e-5)


def test_rows_may_be_strided_or_float64(net):
    np.testing.assert_array_equal(net(np.asfortranarray(ROWS, np.float64)), net(ROWS))


def test_a_result_outlives_the_next_call(net):
    first = net(ROWS[:BATCH])
    kept = first.copy()
    net(ROWS[-BATCH:])
    np.testing.assert_array_equal(first, kept)


def test_threads_share_a_net_silently(net, capfd):
    jobs = [ROWS[start % 50 :] for start in range(400)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(net, jobs))
    for rows, outputs in zip(jobs, results, strict=True):
        np.testing.assert_array_equal(outputs, net(rows))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("shape", [(), (12,), (2, 11), (0, 11), (2, 12, 1)])
def test_a_wrong_shape_is_refused(net, shape):
    with pytest.raises(ModelError, match=r"takes \[n, 12\]"):
        net(np.zeros(shape, np.float32))


def test_a_flipped_bit_never_reaches_the_runtime(target):
    blob = blob_for(target)
    for position in range(len(blob) - 16):  # up to the checksum's own mark
        damaged = bytearray(blob)
        damaged[position] ^= 1
        with pytest.raises(ModelError, match="checksum"):
            load_net(target, bytes(damaged))


def test_a_truncated_or_foreign_file_is_refused_silently(target, capfd):
    blob = blob_for(target)
    other = blob_for("onnx" if target == "tflite" else "tflite")
    for damaged in (b"", b"not a net", blob[:8], blob[: len(blob) // 2], other):
        with pytest.raises(ModelError, match="damaged"):
            load_net(target, damaged)
    assert capfd.readouterr() == ("", "")


def test_an_onnx_net_cannot_read_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load_from_string(blob_for("onnx"))
    onnx.save(model, "net.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with pytest.raises(ModelError, match="external"):
        load_net("onnx", (tmp_path / "net.onnx").read_bytes())


def test_an_unknown_runtime_lists_the_choices():
    with pytest.raises(ModelError, match="onnx, tflite"):
        load_net("coreml", b"")


def test_without_a_tflite_runtime_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    monkeypatch.setitem(sys.modules, "tflite_runtime.interpreter", None)
    with pytest.raises(MissingExtraError, match="'tflite' extra"):
        load_net("tflite", b"")


def test_a_fresh_process_prints_nothing_starts_no_thread_and_imports_only_its_runtime(target):
    script = f"""
import glob, sys, numpy
threads = glob.glob("/proc/self/task/*")
from edge_reid.model.runtime import load_net
load_net({target!r}, sys.stdin.buffer.read())(numpy.zeros((1, 12), "float32"))
assert glob.glob("/proc/self/task/*") == threads
print(*sorted({{"torch", "onnx", "onnxruntime", "ai_edge_litert"}} & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], input=blob_for(target), capture_output=True, check=True
    )
    assert done.stderr == b""
    assert done.stdout.split() == [b"onnxruntime" if target == "onnx" else b"ai_edge_litert"]

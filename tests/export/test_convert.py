import copy
import sys
from functools import cache
from itertools import pairwise, product

import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert.tools import flatbuffer_utils
from torch import nn

from edge_reid.errors import ExportError, MissingExtraError
from edge_reid.export.convert import convert
from edge_reid.model.runtime import load_net

TARGETS = ["onnx", "tflite"]
# Error allowed, as a share of the outputs' standard deviation.
TOLERANCE = {"fp32": 1e-5, "fp16": 3e-3, "int8": 0.06}


class Separable(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = nn.Parameter(torch.randn(6, 16) / 4)
        self.columns = nn.Parameter(torch.randn(12, 48) / 7)

    def forward(self, maps):
        return torch.einsum("ph,nchw,qw->ncpq", self.rows, maps, self.columns).flatten(1)


def dense():
    layers = [(nn.Linear(a, b), nn.ReLU()) for a, b in pairwise([96, 128, 96, 64])]
    return nn.Sequential(*[layer for pair in layers for layer in pair][:-1])


def conv():
    return nn.Sequential(nn.Conv2d(3, 8, 3, 1, 1), nn.ReLU(), nn.Conv2d(8, 4, 3, 2), nn.Flatten())


def detector():
    return nn.Sequential(
        *(nn.Conv2d(2, 16, 5, 2, 2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU()),
        nn.Conv2d(32, 1, 1),
    )


SHAPES = {dense: (96,), conv: (3, 16, 48), Separable: (3, 16, 48), detector: (2, 24, 32)}


@cache
def made(kind):
    torch.manual_seed(0)
    samples = torch.randn(50, *SHAPES[kind])
    net = kind()
    with torch.no_grad():
        for _ in range(30):  # settles the batch norms
            net(samples)
        return net.eval(), samples.numpy(), net(samples).numpy()


@cache
def exported(kind, target, precision):
    net, samples, _ = made(kind)
    batch = 8 if kind is dense else 1
    return convert(net, samples, target, precision, batch, signs=kind is not detector)


def cases():
    quick = {(dense, "fp32"), (dense, "fp16"), (dense, "int8"), (detector, "int8")}
    for kind, target, precision in product(SHAPES, TARGETS, TOLERANCE):
        marks = [] if (kind, precision) in quick else [pytest.mark.matrix]
        yield pytest.param(kind, target, precision, marks=marks)


@pytest.mark.parametrize(("kind", "target", "precision"), list(cases()))
def test_an_export_computes_what_the_net_does_whatever_the_batch(kind, target, precision):
    _, samples, expected = made(kind)
    net = load_net(target, exported(kind, target, precision))
    outputs = net(samples)
    assert (outputs.dtype, outputs.shape) == (np.float32, expected.shape)
    unclipped = (abs(expected) < expected.std()) | (kind is detector)
    assert np.sqrt(np.mean((outputs - expected)[unclipped] ** 2)) < (
        TOLERANCE[precision] * expected.std()
    )
    np.testing.assert_allclose(net(samples[::-7]), outputs[::-7], atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_int8_keeps_the_signs_and_leaves_few_outputs_at_zero(target):
    _, samples, expected = made(dense)
    outputs = load_net(target, exported(dense, target, "int8"))(samples)
    assert np.mean((outputs > 0) == (expected > 0)) > 0.985
    assert np.mean(outputs == 0) < 0.01


@pytest.mark.parametrize("target", TARGETS)
def test_int8_logits_keep_their_peaks(target):
    _, samples, expected = made(detector)
    outputs = load_net(target, exported(detector, target, "int8"))(samples)
    assert np.ptp(outputs) == pytest.approx(np.ptp(expected), rel=0.03)


@pytest.mark.parametrize("target", TARGETS)
def test_lower_precisions_give_smaller_files(target):
    fp32, fp16, int8 = (len(exported(dense, target, precision)) for precision in TOLERANCE)
    assert fp16 < 0.55 * fp32
    assert int8 < 0.33 * fp32


@pytest.mark.parametrize("target", TARGETS)
def test_converting_is_silent_repeatable_and_leaves_the_net_alone(target, capfd):
    net, samples, _ = made(detector)
    training = copy.deepcopy(net).train()
    assert convert(training, samples, target, "int8", 1) == exported(detector, target, "int8")
    assert capfd.readouterr() == ("", "")
    assert training.training
    torch.testing.assert_close(training.state_dict(), net.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("target", TARGETS)
def test_an_export_holds_no_debug_text(target):
    blob = exported(detector, target, "int8")
    for text in (b"torch", b"site-packages", b"Sequential", b"weight", b"runtime"):
        assert text not in blob


@pytest.mark.parametrize("kind", [dense, detector])
def test_onnx_int8_suits_old_runtimes_and_cpus_without_vnni(kind):
    model = onnx.load_from_string(exported(kind, "onnx", "int8"))
    assert (model.ir_version, [opset.version for opset in model.opset_import]) == (8, [18])
    weights = [onnx.numpy_helper.to_array(t) for t in model.graph.initializer if len(t.dims) > 1]
    assert all(w.dtype == np.int8 and abs(w.astype(int)).max() <= 64 for w in weights)


@pytest.mark.parametrize("kind", [dense, detector])
def test_onnx_int8_stays_integer_from_end_to_end(kind, tmp_path):
    import onnxruntime  # only after edge_reid has turned its telemetry off

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(exported(kind, "onnx", "int8"), options)
    ops = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert ops.count("QuantizeLinear") == ops.count("DequantizeLinear") == 1


def test_tflite_dense_layers_have_the_single_scale_that_the_old_runtime_needs():
    model = flatbuffer_utils.read_model_from_bytearray(exported(dense, "tflite", "int8"))
    graph = model.subgraphs[0]
    ops = [flatbuffer_utils.opcode_to_name(model, op.opcodeIndex) for op in graph.operators]
    assert ops == ["QUANTIZE", *["FULLY_CONNECTED"] * 3, "DEQUANTIZE"]
    weights = [graph.tensors[op.inputs[1]] for op in graph.operators[1:4]]
    assert all(len(tensor.quantization.scale) == 1 for tensor in weights)


@pytest.mark.parametrize("target", TARGETS)
def test_a_failed_conversion_is_one_line(target, capfd):
    with pytest.raises(ExportError, match=r"^cannot convert the net [^\n]*$"):
        convert(nn.Linear(3, 2), np.ones((2, 4), np.float32), target, "fp32", 1)
    assert capfd.readouterr() == ("", "")


def test_a_net_tied_to_one_batch_size_is_refused_for_onnx():
    class Tied(nn.Module):
        def forward(self, rows):
            return rows * len(rows)

    with pytest.raises(ExportError, match="batch size"):
        convert(Tied(), np.ones((2, 3), np.float32), "onnx", "fp32", 1)


def test_a_diverged_net_is_refused():
    net = nn.Linear(4, 2)
    nn.init.constant_(net.bias, float("nan"))
    with pytest.raises(ExportError, match="diverged"):
        convert(net, np.ones((2, 4), np.float32), "onnx", "int8", 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": "coreml"}, "onnx, tflite"),
        ({"precision": "int4"}, "fp32, fp16, int8"),
        ({"batch": 0}, "at least 1"),
        ({"samples": np.ones((0, 4))}, "one or more rows"),
        ({"samples": np.full((2, 4), np.nan)}, "finite"),
    ],
)
def test_wrong_arguments_are_named(change, message):
    arguments = {"samples": np.ones((2, 4)), "target": "onnx", "precision": "int8", "batch": 1}
    with pytest.raises(ExportError, match=message):
        convert(nn.Linear(4, 2), **arguments | change)


@pytest.mark.parametrize(("target", "package"), [("onnx", "onnx"), ("tflite", "litert_torch")])
def test_a_missing_converter_names_the_extra(target, package, monkeypatch):
    monkeypatch.delitem(sys.modules, f"edge_reid.export.{target}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(MissingExtraError, match="'train' extra"):
        convert(nn.Linear(4, 2), np.ones((2, 4), np.float32), target, "fp32", 1)

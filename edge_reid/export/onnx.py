"""Write a torch net as an ONNX file that onnxruntime 1.16 and later can run."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from edge_reid.model.runtime import Precision

# The newest that onnxruntime 1.16, the age of Jetson builds, is known to load.
OPSET = 18
IR_VERSION = 8
# Input values per calibration pass, which holds every layer's output at once.
_CALIBRATION_VALUES = 1 << 18
_FEW_WEIGHTS = 1024  # rounding fewer saves no room
_INPUT, _OUTPUT = "input", "output"


def to_onnx(
    net: torch.nn.Module,
    samples: np.ndarray,
    precision: Precision,
    limit: float | None,
    rounded: int | None,
) -> bytes:
    """Export with a free batch size. With a `limit`, int8 outputs may saturate at ±limit.

    With `rounded`, int8 is only for the weights of layers that have at least so many.
    """
    example = torch.from_numpy(samples[[0, 0]])  # torch would take a batch of one to be fixed
    program = torch.onnx.export(
        net,
        (example,),
        input_names=[_INPUT],
        output_names=[_OUTPUT],
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    model = _bare(program.model_proto)
    # Rather than fail, torch falls back to the example's batch size.
    if model.graph.input[0].type.tensor_type.shape.dim[0].HasField("dim_value"):
        raise ValueError("its forward pass depends on the batch size, as len(x) does")
    if precision == "fp16":
        _halve_weights(model.graph)
    elif precision == "int8" and rounded:
        _round_weights(model.graph, max(rounded, _FEW_WEIGHTS))
    elif precision == "int8":
        model = _quantized(model, samples, limit)
    model = _bare(model)
    onnx.checker.check_model(model)
    return model.SerializeToString(deterministic=True)


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store weights as float16 behind casts, which the runtime folds away as it loads."""
    for tensor in graph.initializer:
        if tensor.data_type != TensorProto.FLOAT or len(tensor.dims) < 2:
            continue
        half = numpy_helper.to_array(tensor).astype(np.float16)
        if np.isfinite(half).all():
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(half, f"{name}_half"))
            cast = helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT)
            graph.node.insert(0, cast)


def _round_weights(graph: onnx.GraphProto, fewest: int) -> None:
    """Store weights as int8 with a scale for each row, which the runtime widens as it loads."""
    for tensor in list(graph.initializer):
        values, name = numpy_helper.to_array(tensor), tensor.name
        if tensor.data_type != TensorProto.FLOAT or values.ndim < 2 or values.size < fewest:
            continue
        peaks = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True)
        scales = np.maximum(peaks / 127, np.finfo(np.float32).tiny).astype(np.float32)
        steps, scale, wide = (f"{name}_{part}" for part in ("steps", "scale", "wide"))
        tensor.CopyFrom(numpy_helper.from_array(np.rint(values / scales).astype(np.int8), steps))
        graph.initializer.append(numpy_helper.from_array(scales, scale))
        graph.node.insert(0, helper.make_node("Mul", [wide, scale], [name]))
        graph.node.insert(0, helper.make_node("Cast", [steps], [wide], to=TensorProto.FLOAT))


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, samples: np.ndarray) -> None:
        step = max(1, _CALIBRATION_VALUES // samples[0].size)
        self._chunks = (samples[start : start + step] for start in range(0, len(samples), step))

    def get_next(self) -> dict[str, np.ndarray] | None:
        chunk = next(self._chunks, None)
        return None if chunk is None else {_INPUT: chunk}


def _quantized(model: onnx.ModelProto, samples: np.ndarray, limit: float | None) -> onnx.ModelProto:
    overrides = {}
    if limit:
        bounds = {"rmin": np.float32(-limit), "rmax": np.float32(limit)}
        overrides = {name: [bounds] for name in _output_aliases(model.graph)}
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            result,
            _Calibration(samples),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            # ARM's fastest kernels are signed; on x86 the runtime makes activations unsigned.
            activation_type=quantization.QuantType.QInt8,
            weight_type=quantization.QuantType.QInt8,
            # Without VNNI, x86 adds two products in 16 bits: only 7-bit weights never saturate.
            reduce_range=True,
            extra_options={"TensorQuantOverrides": overrides},
        )
        return onnx.load(result)


def _output_aliases(graph: onnx.GraphProto) -> list[str]:
    """The output, and the tensors that hold the same values in another shape."""
    names = [_OUTPUT]
    for node in reversed(graph.node):
        reshapes = node.op_type in ("Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze")
        if reshapes and node.output[0] == names[-1]:
            names.append(node.input[0])
    return names


def _bare(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with only what computes: exporters add names, paths, versions and stack traces."""
    graph = model.graph
    names = {"": "", _INPUT: _INPUT, _OUTPUT: _OUTPUT}

    def short(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    nodes = []
    for index, node in enumerate(graph.node):
        inputs, outputs = [short(n) for n in node.input], [short(n) for n in node.output]
        nodes.append(helper.make_node(node.op_type, inputs, outputs, f"n{index}"))
        nodes[-1].attribute.extend(node.attribute)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    weights = [
        numpy_helper.from_array(numpy_helper.to_array(stored[name]), new_name)
        for name, new_name in names.items()
        if name in stored
    ]
    (source,), (result,) = graph.input, graph.output
    ends = [[helper.make_value_info(end.name, end.type)] for end in (source, result)]
    return helper.make_model(
        helper.make_graph(nodes, "net", ends[0], ends[1], weights),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )

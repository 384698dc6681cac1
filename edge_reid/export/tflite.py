"""Write a torch net as a TFLite file that both LiteRT and tflite-runtime 2.14 can run."""

from typing import Any

import litert_torch
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from ai_edge_quantizer import Quantizer, calibrator, qtyping, recipe_manager
from ai_edge_quantizer.algorithm_manager import AlgorithmName
from ai_edge_quantizer.utils import qsv_utils

from edge_reid.model.runtime import Precision

_Op = qtyping.TFLOperationName


def to_tflite(
    net: torch.nn.Module,
    samples: np.ndarray,
    precision: Precision,
    batch: int,
    limit: float | None,
    rounded: int | None,
) -> bytes:
    """Export with a fixed batch size. With a `limit`, int8 outputs may saturate at ±limit.

    With `rounded`, int8 is only for the weights of layers that have at least so many.
    """
    # The last batch is filled with earlier rows: zeros could widen the calibrated ranges.
    batches = np.resize(samples, (-(-len(samples) // batch), batch, *samples.shape[1:]))
    blob = bytes(litert_torch.convert(net, (torch.from_numpy(batches[0]),)).model_content())
    if precision == "fp16":
        blob = _halved(blob)
    elif precision == "int8" and rounded:
        blob = _rounded(blob, rounded)
    elif precision == "int8":
        blob = _quantized(blob, batches, limit)
    return _bare(blob)


def _halved(blob: bytes) -> bytes:
    """Store weights as float16, which the runtime widens once as it loads."""
    quantizer = Quantizer(blob)
    for op in (_Op.FULLY_CONNECTED, _Op.CONV_2D, _Op.DEPTHWISE_CONV_2D):
        quantizer.add_weight_only_config(".*", op, 16, algorithm_key=AlgorithmName.FLOAT_CASTING)
    return bytes(quantizer.quantize(enable_progress_report=False).quantized_model)


def _rounded(blob: bytes, fewest: int) -> bytes:
    """Store weights as int8. A convolution also rounds its input, to the range that it finds."""
    quantizer = Quantizer(blob)
    quantizer.add_dynamic_config(".*", _Op.CONV_2D, 8)
    quantizer.add_weight_only_config(".*", _Op.FULLY_CONNECTED, 8)
    recipe = quantizer.get_quantization_recipe()
    for rule in recipe:
        rule["op_config"]["min_weight_elements"] = fewest
    quantizer.load_quantization_recipe(recipe)
    return bytes(quantizer.quantize(enable_progress_report=False).quantized_model)


def _quantized(blob: bytes, batches: np.ndarray, limit: float | None) -> bytes:
    recipe = recipe_manager.RecipeManager()
    recipe.add_static_config(".*", _Op.ALL_SUPPORTED, 8, 8)
    # tflite-runtime 2.14 knows only per-tensor scales on these.
    for op in (_Op.FULLY_CONNECTED, _Op.BATCH_MATMUL):
        recipe.add_static_config(".*", op, 8, 8, qtyping.QuantGranularity.TENSORWISE)
    for op in (_Op.INPUT, _Op.OUTPUT):
        recipe.add_quantization_config(".*", op, algorithm_key=AlgorithmName.NO_QUANTIZE)

    model = flatbuffer_utils.read_model_from_bytearray(blob)
    (signature,) = model.signatureDefs
    name = signature.inputs[0].name.decode()
    # The default is a moving average of each batch's extremes, which would clip rare peaks.
    observer = calibrator.Calibrator(blob, num_threads=1, qsv_update_func=qsv_utils.min_max_update)
    observer.calibrate(
        {signature.signatureKey.decode(): [{name: rows} for rows in batches]}, recipe
    )
    ranges = observer.get_model_qsvs()
    if limit:
        for name in _output_aliases(model) & ranges.keys():
            ranges[name]["min"] = np.full_like(ranges[name]["min"], -limit)
            ranges[name]["max"] = np.full_like(ranges[name]["max"], limit)
    quantizer = Quantizer(blob, recipe.get_quantization_recipe())
    return bytes(quantizer.quantize(ranges, enable_progress_report=False).quantized_model)


def _output_aliases(model: Any) -> set[str]:
    """The output, and the tensors that hold the same values in another shape."""
    graph = model.subgraphs[0]
    indices = [graph.outputs[0]]
    for op in reversed(graph.operators):
        kind = flatbuffer_utils.opcode_to_name(model, op.opcodeIndex)
        if kind in ("RESHAPE", "TRANSPOSE") and op.outputs[0] == indices[-1]:
            indices.append(op.inputs[0])
    return {graph.tensors[index].name.decode() for index in indices}


def _bare(blob: bytes) -> bytes:
    """A copy with only what computes: converters add class names, versions and debug data."""
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(blob))
    model.description = model.metadata = model.metadataBuffer = model.signatureDefs = None
    kept = {0: 0}  # the format reserves buffer 0 for tensors that hold no constant
    for graph in model.subgraphs:
        graph.name = None
        for index, tensor in enumerate(graph.tensors):
            tensor.name = f"t{index}"
            constant = model.buffers[tensor.buffer].data is not None
            tensor.buffer = kept.setdefault(tensor.buffer, len(kept)) if constant else 0
    model.buffers = [model.buffers[old] if old else schema.BufferT() for old in kept]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))

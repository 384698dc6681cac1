"""Turn the bytes of an exported net into a function, whichever runtime it was made for."""

import zlib
from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from edge_reid.errors import EdgeReidError, ModelError
from edge_reid.model.onnx import OnnxNet
from edge_reid.model.tflite import TfliteNet

Target = Literal["onnx", "tflite"]
Precision = Literal["fp32", "fp16", "int8"]
Net = Callable[[np.ndarray], np.ndarray]

# A trailer that leaves both formats valid: to ONNX it is a 14-byte `doc_string` field, and TFLite
# ignores whatever follows its flatbuffer.
_SEAL_MARK = b"\x32\x0ecrc32:"
_SEAL_BYTES = len(_SEAL_MARK) + 8


def load_net(target: Target, blob: bytes) -> Net:
    """Load a net that maps float32[n, ...] to float32[n, ...], each row on its own.

    A call computes on the calling thread alone, and calls from several threads run in parallel.
    """
    if target not in get_args(Target):
        raise ModelError(f"unknown runtime {target!r}: choose from {', '.join(get_args(Target))}")
    # A net from another converter has no seal, and gets the runtime's own checks only.
    if blob[-_SEAL_BYTES:].startswith(_SEAL_MARK) and seal(blob[:-_SEAL_BYTES]) != blob:
        raise ModelError(f"the {target} net is damaged: its checksum is wrong")

    try:
        net = OnnxNet(blob) if target == "onnx" else TfliteNet(blob)
    except (EdgeReidError, ImportError):
        raise
    except Exception as error:  # the runtimes' errors share no narrower base
        raise ModelError(f"the {target} net is damaged or too new: {_one_line(error)}") from error
    return guarded(target, net)


def guarded(target: Target, net: OnnxNet | TfliteNet) -> Net:
    """Its input checked, and its failures turned into ModelError."""

    def run(rows: np.ndarray) -> np.ndarray:
        if rows.shape[1:] != net.input_shape or rows.ndim == 0:
            expected = ["n", *map(str, net.input_shape)]
            raise ModelError(f"the net takes [{', '.join(expected)}], not {list(rows.shape)}")
        if len(rows) == 0:
            return np.empty((0, *net.output_shape), np.float32)
        try:
            outputs = net.run(np.ascontiguousarray(rows, np.float32))
        except Exception as error:
            raise ModelError(f"the {target} net failed: {_one_line(error)}") from error
        if outputs.shape != (len(rows), *net.output_shape):  # kernels would read out of bounds
            raise ModelError(f"the {target} net's output is not of the shape that it declares")
        return outputs

    return run


def seal(blob: bytes) -> bytes:
    """Append a checksum, because one flipped bit in a graph can crash a runtime outright."""
    return blob + _SEAL_MARK + b"%08x" % zlib.crc32(blob)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())

"""Run a net in onnxruntime."""

import os
from collections.abc import Sequence

import numpy as np

from edge_reid.errors import ModelError

# Unless this is set before it starts, onnxruntime runs a thread that uploads usage to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# A tensor can name another file only under this key. Looking for it needs no ONNX parser, and
# exported nets number their tensors, so that no name contains it.
_EXTERNAL_FILE_KEY = b"location"
_LOG_FATAL_ONLY = 4  # errors arrive as exceptions too

Provider = tuple[str, dict[str, str]]  # its name and options


class OnnxNet:
    """One session, which any number of threads may share."""

    def __init__(self, blob: bytes, gpu: Sequence[Provider] = (), batch: int | None = None) -> None:
        """`gpu` lists the providers to prefer to the CPU, and `batch` the most rows they take."""
        if _EXTERNAL_FILE_KEY in blob:
            raise ModelError("the onnx net refers to external files, which is not allowed")

        import onnxruntime  # here, so that a TFLite model does not pay for it

        if gpu:  # one that cannot load would fill the screen at each start; `doctor` says why
            onnxruntime.set_default_logger_severity(_LOG_FATAL_ONLY)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # with one thread there is no pool to spin
        options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_FATAL_ONLY
        options.enable_cpu_mem_arena = False  # an arena keeps the largest batch's memory for good
        options.enable_mem_pattern = False  # it would keep a plan for every batch size
        options.add_session_config_entry("session.load_model_format", "ONNX")
        self._session = onnxruntime.InferenceSession(
            blob, options, providers=[*gpu, "CPUExecutionProvider"], enable_fallback=0
        )
        if gpu and gpu[0][0] not in self._session.get_providers():  # it is dropped with no error
            raise ModelError(f"{gpu[0][0]} does not load")
        self._batch = batch
        (source,), (result,) = self._session.get_inputs(), self._session.get_outputs()
        if not source.type == result.type == "tensor(float)":
            raise ModelError("the onnx net must take and give float32")
        self.input_name = source.name
        self._output_names = [result.name]
        self.input_shape = tuple(int(size) for size in source.shape[1:])
        self.output_shape = tuple(int(size) for size in result.shape[1:])

    def run(self, rows: np.ndarray) -> np.ndarray:
        """float32[n, *input_shape] -> float32[n, *output_shape]."""
        if self._batch and len(rows) > self._batch:
            starts = range(0, len(rows), self._batch)
            return np.concatenate([self.run(rows[at : at + self._batch]) for at in starts])
        return self._session.run(self._output_names, {self.input_name: rows})[0]

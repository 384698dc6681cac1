"""Run a net in LiteRT, or in its predecessor tflite-runtime."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from edge_reid.errors import MissingExtraError, ModelError

_STDERR = 2
_stderr_lock = threading.RLock()


class TfliteNet:
    """A pool of interpreters, one for each call in progress, since they cannot be shared."""

    def __init__(self, blob: bytes) -> None:
        self._blob = blob
        # The notice about XNNPACK comes once per process and has no switch.
        with muted_stderr():
            interpreter = self._new_interpreter()
        (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
        if not source["dtype"] == result["dtype"] == np.float32:
            raise ModelError("the tflite net must take and give float32")
        self._input, self._output = source["index"], result["index"]
        self._batch = int(source["shape"][0])
        self.input_shape = tuple(source["shape"][1:].tolist())
        self.output_shape = tuple(result["shape"][1:].tolist())
        self._idle = deque([interpreter])

    def run(self, rows: np.ndarray) -> np.ndarray:
        """float32[n, *input_shape] -> float32[n, *output_shape]."""
        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = self._new_interpreter()
        results = np.empty((len(rows), *self.output_shape), np.float32)
        # The batch is fixed: resizing an input can give wrong values without an error.
        for start in range(0, len(rows), self._batch):
            chunk = rows[start : start + self._batch]
            count = len(chunk)
            if count < self._batch:
                padding = np.zeros((self._batch - count, *self.input_shape), np.float32)
                chunk = np.concatenate([chunk, padding])
            interpreter.set_tensor(self._input, chunk)
            interpreter.invoke()
            results[start : start + count] = interpreter.get_tensor(self._output)[:count]
        self._idle.append(interpreter)
        return results

    def _new_interpreter(self) -> Any:
        interpreter = _interpreter_class()(model_content=self._blob, num_threads=1)
        interpreter.allocate_tensors()
        return interpreter


def _interpreter_class() -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        try:
            from tflite_runtime.interpreter import Interpreter
        except ImportError as error:
            raise MissingExtraError("A TFLite model", "tflite") from error
    return Interpreter


@contextmanager
def muted_stderr() -> Iterator[None]:
    """Drop what native code writes to stderr. This affects every thread, so keep it brief."""
    with _stderr_lock:
        try:
            saved = os.dup(_STDERR)
        except OSError:  # a daemon may have closed it
            saved = None
        if saved is None:
            yield
            return
        try:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), _STDERR)
            yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)

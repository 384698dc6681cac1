"""Turn a torch net into the bytes of an ONNX or TFLite file."""

import copy
import io
import logging
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import get_args

import numpy as np
import torch

from edge_reid.errors import ExportError, MissingExtraError
from edge_reid.model.runtime import Precision, Target, seal
from edge_reid.model.tflite import muted_stderr

# With `signs`, int8 outputs saturate at this many times their root mean square. Outputs beyond it
# are sure bits anyway, and the finer steps leave only about 0.5% of outputs at exactly zero.
SIGN_RANGE = 1.5
# Where only weights are rounded, the smallest layers are spared, up to this share of them all.
# They save no room, and in MobileNet they cause three quarters of the flipped bits.
SPARED = 0.05
# Rows per forward pass, which bounds the memory that a convolutional net takes.
_CHUNK = 16


def convert(
    net: torch.nn.Module,
    samples: np.ndarray,
    target: Target,
    precision: Precision,
    batch: int = 1,
    *,
    signs: bool = False,
    weights_only: bool = False,
) -> bytes:
    """Export `net` as it computes in eval mode, with float32 input and output.

    `samples`, float32[n, ...], gives the input's shape and calibrates int8. `batch` is the fixed
    batch size of a TFLite net; an ONNX net takes any. `signs` says that the outputs become bits,
    so that int8 may clip large ones to resolve those near zero. With `weights_only`, int8 leaves
    the activations in float.

    The process's stdout and stderr are muted meanwhile.
    """
    for name, value, kind in (("target", target, Target), ("precision", precision, Precision)):
        if value not in get_args(kind):
            raise ExportError(f"unknown {name} {value!r}: choose from {', '.join(get_args(kind))}")
    if batch < 1:
        raise ExportError(f"the batch size must be at least 1, not {batch}")
    samples = np.array(samples, np.float32, order="C")
    if samples.ndim < 2 or samples.size == 0 or not np.isfinite(samples).all():
        raise ExportError("the calibration samples must be one or more rows of finite numbers")

    try:
        # Searching for an einsum's best order would fix the batch size.
        with _silenced(), torch.backends.opt_einsum.flags(enabled=False):
            net = copy.deepcopy(net).cpu().float().eval()
            if not all(values.isfinite().all() for values in net.state_dict().values()):
                raise ValueError("its weights are not all finite, so training has diverged")
            limit = _sign_limit(net, samples) if signs and precision == "int8" else None
            rounded = _smallest_rounded(net) if weights_only else None
            # The converters take seconds to import, so only the one in use is.
            if target == "onnx":
                from edge_reid.export.onnx import to_onnx

                return seal(to_onnx(net, samples, precision, limit, rounded))
            from edge_reid.export.tflite import to_tflite

            return seal(to_tflite(net, samples, precision, batch, limit, rounded))
    except ImportError as error:
        if target == "tflite" and platform.machine() == "aarch64":
            raise ExportError(
                "TFLite's converter has no build for ARM Linux: export on a PC, or to onnx"
            ) from error
        raise MissingExtraError(f"Export to {target}", "train") from error
    except Exception as error:  # the converters' errors share no narrower base
        raise ExportError(
            f"cannot convert the net to {precision} {target}: {_root_cause(error)}"
        ) from error


def _smallest_rounded(net: torch.nn.Module) -> int:
    sizes = np.sort([weights.numel() for weights in net.parameters() if weights.ndim > 1])
    return int(sizes[np.searchsorted(sizes.cumsum(), SPARED * sizes.sum())])


def _sign_limit(net: torch.nn.Module, samples: np.ndarray) -> float:
    with torch.no_grad():
        outputs = torch.cat([net(rows) for rows in torch.from_numpy(samples).split(_CHUNK)])
    return SIGN_RANGE * float(outputs.double().square().mean().sqrt())


def _root_cause(error: BaseException) -> str:
    """The converters wrap the line that matters in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def _silenced() -> Iterator[None]:
    """The converters talk through print, warnings, logging and native code alike."""
    disabled = logging.root.manager.disable
    handlers = logging.root.handlers[:]
    logging.disable(logging.CRITICAL)
    try:
        with (
            muted_stderr(),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)
        logging.root.handlers[:] = handlers  # one added meanwhile would write to the muted stream

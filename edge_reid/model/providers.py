"""Give an ONNX net to TensorRT or CUDA, where that passes the self-test and is faster."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from edge_reid.files import staged
from edge_reid.model.onnx import OnnxNet, Provider
from edge_reid.model.runtime import Net, guarded

CPU, CUDA, TENSORRT = "CPU", "CUDA", "TensorRT"
NAMES = {CUDA: "CUDAExecutionProvider", TENSORRT: "TensorrtExecutionProvider"}
SWITCH = "EDGE_REID_GPU"  # 0 keeps every net on the CPU

TIMED_CALLS = 7
WORTHWHILE = 0.8  # of the time to beat: a near tie does not repay the memory that a GPU takes


def offered() -> list[str]:
    """The GPU providers in this build of onnxruntime, which is no promise that they load."""
    import onnxruntime

    built = () if os.environ.get(SWITCH) == "0" else onnxruntime.get_available_providers()
    return [provider for provider, name in NAMES.items() if name in built]


def fastest(
    blob: bytes, on_cpu: Net, passes: Callable[[Net], bool], rows: np.ndarray, precision: str
) -> tuple[Net, str]:
    """The net to use, and its provider. `rows` are as many as one call usually has.

    The winner is remembered, so later starts neither race nor build what lost. It must pass the
    self-test at each of them.
    """
    providers = offered()
    folder = _cache_folder(blob, providers)

    def tested(provider: str) -> Net | None:
        # Whatever a driver or a provider fails with, the CPU is there.
        with suppress(Exception):
            chain = _chain(provider, blob, folder, len(rows), precision)
            net = guarded("onnx", OnnxNet(blob, chain, len(rows)))
            return net if passes(net) else None
        return None

    record, remembered = folder / "provider", ""
    with suppress(OSError, ValueError):
        remembered = record.read_text()
    if remembered == CPU:
        return on_cpu, CPU
    if remembered in providers and (net := tested(remembered)):
        return net, remembered

    best, winner, least, finished = on_cpu, CPU, _seconds(on_cpu, rows), False
    for provider in providers:
        if net := tested(provider):
            with suppress(Exception):
                seconds, finished = _seconds(net, rows), True
                if seconds < WORTHWHILE * least:
                    best, winner, least = net, provider, seconds
    if finished:  # or else the GPU may just not be up yet
        with suppress(OSError), staged(record) as draft:
            draft.write_text(winner)
    return best, winner


def _cache_folder(blob: bytes, providers: list[str]) -> Path:
    """One for each net: TensorRT's cache knows a net by its tensors' names, not by its weights."""
    import onnxruntime

    key = hashlib.sha256(blob + repr((onnxruntime.__version__, providers)).encode()).hexdigest()
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "edge-reid", "engines", key[:32])


def _chain(provider: str, blob: bytes, folder: Path, batch: int, precision: str) -> list[Provider]:
    """What TensorRT cannot run falls to CUDA."""
    # By default, CUDA would search for the best convolution anew for each size of batch.
    cuda: Provider = (NAMES[CUDA], {"cudnn_conv_algo_search": "HEURISTIC"})
    if provider == CUDA:
        return [cuda]
    folder.mkdir(parents=True, exist_ok=True)
    plain = OnnxNet(blob)

    def shape(rows: int) -> str:
        return f"{plain.input_name}:{'x'.join(map(str, (rows, *plain.input_shape)))}"

    options = {
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(folder),
        "trt_fp16_enable": str("fp32" not in precision),
        "trt_int8_enable": str(b"QuantizeLinear" in blob),
        # Without a range, each new size of batch would build the engine again, in mid-match.
        "trt_profile_min_shapes": shape(1),
        "trt_profile_opt_shapes": shape(batch),
        "trt_profile_max_shapes": shape(batch),
    }
    return [(NAMES[TENSORRT], options), cuda]


def _seconds(net: Net, rows: np.ndarray) -> float:
    times = []
    for _ in range(TIMED_CALLS):
        start = time.perf_counter()
        net(rows)
        times.append(time.perf_counter() - start)
    return min(times)

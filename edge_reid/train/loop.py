"""The optimisation loop that the nets share."""

import math
from collections.abc import Callable, Iterable
from tempfile import TemporaryFile

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

WARM_UP = 0.15  # share of the steps; a gentle start spares weights that are already good
WEIGHT_DECAY = 0.01  # keeps weights in a narrow range, which int8 resolves well
STAGED_BYTES = 2 << 30
CHUNK_VALUES = 1 << 23  # of input, in one pass


def device() -> torch.device:
    """Where to train: CUDA when present, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def half_type() -> torch.dtype | None:
    """The 16-bit type for mixed precision on `device()`. None on a CPU that would emulate it."""
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    flags = torch.cpu.get_capabilities()
    return torch.bfloat16 if flags.get("avx512_bf16") or flags.get("amx_bf16") else None


def fast_precision(wanted: bool = True) -> torch.autocast:
    """bfloat16 where the hardware has it, which unlike float16 needs no scaling of the loss."""
    enabled = wanted and half_type() == torch.bfloat16
    return torch.autocast(device().type, torch.bfloat16, enabled=enabled)


def stacked(rows: Iterable[np.ndarray]) -> np.ndarray:
    """As np.stack, but in a temporary file, so that a data set need not fit in memory."""
    with TemporaryFile() as file:
        for row in rows:
            file.write(np.ascontiguousarray(row))
        return np.asarray(np.memmap(file, row.dtype, "r+")).reshape(-1, *row.shape)


def staged(inputs: np.ndarray) -> Tensor:
    """`inputs` on `device()` if they are small enough, so that batches need not travel there."""
    tensor = torch.from_numpy(inputs)
    return tensor.to(device()) if inputs.nbytes <= STAGED_BYTES else tensor


def batch_of(rows: Tensor) -> Tensor:
    """float32 on `device()`. Pictures get their channels last, which convolves faster."""
    layout = torch.channels_last if rows.ndim == 4 else torch.contiguous_format
    return rows.to(device()).to(torch.float32, memory_format=layout)


def apply(net: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """The outputs, on the CPU, of a net that is on `device()`, in bounded memory."""
    rows = max(CHUNK_VALUES // inputs[0].numel(), 1)
    with torch.no_grad():
        return torch.cat([net(batch_of(part)).cpu() for part in inputs.split(rows)])


def optimise(
    net: nn.Module, loss_of_step: Callable[[], Tensor], steps: int, rate: float, title: str
) -> None:
    """Lower `loss_of_step()` by AdamW, with a learning rate that rises to `rate` and falls again.

    `net` is on `device()` in training mode meanwhile, and is left on the CPU in eval mode.
    """
    net.to(device()).train()
    optimiser = torch.optim.AdamW(net.parameters(), rate, weight_decay=WEIGHT_DECAY)
    for step in trange(steps, desc=title, leave=False, disable=None):
        for group in optimiser.param_groups:
            group["lr"] = rate * one_cycle((step + 0.5) / steps)
        optimiser.zero_grad()
        loss_of_step().backward()
        optimiser.step()
    optimiser.zero_grad()
    net.cpu().eval()


def one_cycle(progress: float) -> float:
    # torch's OneCycleLR divides by zero when the warm-up is exactly one step.
    if progress < WARM_UP:
        return progress / WARM_UP
    return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2

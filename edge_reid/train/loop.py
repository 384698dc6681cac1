"""The optimisation loop that the nets share."""

import math
from collections.abc import Callable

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
            group["lr"] = rate * _one_cycle((step + 0.5) / steps)
        optimiser.zero_grad()
        loss_of_step().backward()
        optimiser.step()
    optimiser.zero_grad()
    net.cpu().eval()


def _one_cycle(progress: float) -> float:
    # torch's OneCycleLR divides by zero when the warm-up is exactly one step.
    if progress < WARM_UP:
        return progress / WARM_UP
    return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2

"""The optimisation loop that the nets share."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import trange

WARM_UP = 0.15  # share of the steps; a gentle start spares weights that are already good
WEIGHT_DECAY = 0.01  # keeps weights in a narrow range, which int8 resolves well


def device() -> torch.device:
    """Where to train: CUDA when present, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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

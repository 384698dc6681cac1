"""Share a training among the processes that torchrun starts. Alone, nothing here does anything."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import distributed, nn

from edge_reid.train.loop import device

Value = TypeVar("Value")


def is_first() -> bool:
    """The first process alone reports, and writes."""
    return not distributed.is_torchelastic_launched() or os.environ["RANK"] == "0"


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def joined() -> Iterator[None]:
    """Inside, every process must make the same calls."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if device().type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device().type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def shared(net: nn.Module) -> nn.Module:
    """`net`, with gradients that are the mean over the processes."""
    return nn.parallel.DistributedDataParallel(net) if count() > 1 else net


def own_part(batch: np.ndarray) -> np.ndarray:
    return np.array_split(batch, count())[distributed.get_rank()] if count() > 1 else batch


def of_first(value: Value) -> Value:
    """The first process's `value`, in every process."""
    box = [value]
    if count() > 1:
        distributed.broadcast_object_list(box)
    return box[0]


def agree_on_statistics(net: nn.Module) -> None:
    """Each process has normalised by its own part of the batches."""
    for buffer in net.buffers() if count() > 1 else ():
        distributed.broadcast(buffer, 0)

"""Losses that pull photos of one identity together and push the others apart."""

import torch
from torch import Tensor
from torch.nn import functional


def contrastive_loss(
    first: Tensor, second: Tensor, temperature: float, labels: Tensor | None = None
) -> Tensor:
    """Cross-entropy of finding each row's partner among the batch, by cosine, in both directions.

    Row i of `first` [n, d] and of `second` [n, d] show the same thing. Other rows that share
    its entry in `labels` [n] count neither for nor against it.
    """
    logits = functional.normalize(first) @ functional.normalize(second).T / temperature
    partners = torch.arange(len(first), device=first.device)
    if labels is not None:
        repeats = (labels[:, None] == labels) & (partners[:, None] != partners)
        logits = logits.masked_fill(repeats, -torch.inf)
    forth = functional.cross_entropy(logits, partners)
    back = functional.cross_entropy(logits.T, partners)
    return (forth + back) / 2


def triplet_loss(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """How far, on average, a negative falls short of lying `margin` beyond the positive.

    Each is [n, d]. Distance is the mean squared difference, as in the paper's code.
    """
    near = (anchor - positive).square().mean(dim=1)
    far = (anchor - negative).square().mean(dim=1)
    return functional.relu(near - far + margin).mean()


def hardest_triplet_loss(embeddings: Tensor, labels: Tensor, margin: float = 0.3) -> Tensor:
    """By Euclidean distance, for each row's farthest positive and nearest negative in the batch."""
    distances, same = torch.cdist(embeddings, embeddings), labels[:, None] == labels
    far, near = (distances * same).amax(dim=1), distances.masked_fill(same, torch.inf).amin(dim=1)
    return functional.relu(far - near + margin).mean()

"""Train the heads as classifiers of the identities, and the backbone by the sum of their losses."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from edge_reid.errors import UsageError
from edge_reid.parallel import in_order
from edge_reid.train import ranks
from edge_reid.train.checkpoints import Checkpoints, Progress
from edge_reid.train.cnn.batches import Batches
from edge_reid.train.cnn.nets import CnnNet, Learners
from edge_reid.train.cnn.recipes import Recipe
from edge_reid.train.loop import batch_of, device, half_type
from edge_reid.train.losses import hardest_triplet_loss
from edge_reid.train.sampling import Numbers

FIRST_SPREAD = 1e-3  # of the linear layers' weights, in the paper
IDE_EMBEDDING, DROPOUT, MOMENTUM = 1024, 0.5, 0.9
LOADERS = 2  # threads that prepare batches for a GPU; on a CPU they would only take its time


class _Classifiers(nn.Module):
    """Learners, and what they need in training alone."""

    def __init__(self, learners: Learners, identities: int, recipe: Recipe) -> None:
        super().__init__()
        self.learners, self.recipe, bits = learners, recipe, recipe.architecture.bits
        self.necks: Any = nn.ModuleList(nn.BatchNorm1d(bits, affine=False) for _ in learners.heads)
        self.classifiers = nn.ModuleList(self._classifier(bits, identities) for _ in learners.heads)
        for layer in (*learners.heads.modules(), *self.classifiers.modules()):
            if isinstance(layer, nn.Linear) and not recipe.neck:
                nn.init.normal_(layer.weight, std=FIRST_SPREAD)
                nn.init.zeros_(layer.bias)

    def _classifier(self, bits: int, identities: int) -> nn.Module:
        if self.learners.count or self.recipe.neck:
            return nn.Linear(bits, identities)
        return nn.Sequential(
            nn.Dropout(DROPOUT), nn.Linear(bits, IDE_EMBEDDING),
            nn.Dropout(DROPOUT), nn.Linear(IDE_EMBEDDING, identities),
        )  # fmt: skip

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        """The sum of the heads' losses."""
        recipe, losses = self.recipe, []
        parts = zip(self.learners.heads, self.necks, self.classifiers, strict=True)
        for maps, (head, neck, classifier) in zip(self.learners.maps(pixels), parts, strict=True):
            embedding = head.embed(maps).float()
            standard = neck(embedding)  # without a neck too, since it tracks the mean
            scores = classifier(head.squash(standard if recipe.neck else embedding))
            losses.append(
                functional.cross_entropy(scores, labels, label_smoothing=recipe.smoothing)
            )
            if recipe.together:
                losses.append(hardest_triplet_loss(embedding, labels))
        return torch.stack(losses).sum()

    def finish(self) -> None:
        """Build the necks into the heads. IDE's outputs are centred, or no bit would ever be 0."""
        for head, neck in zip(self.learners.heads, self.necks, strict=True):
            if self.recipe.neck or head.linear is None:
                head.mean.copy_(neck.running_mean)
            if self.recipe.neck:
                head.gain.copy_((neck.running_var + neck.eps).rsqrt())


def fit(
    net: CnnNet,
    photos: np.ndarray,
    labels: Numbers,
    recipe: Recipe,
    seed: int,
    most_steps: int | None = None,
    checkpoints: Checkpoints | None = None,
) -> float:
    """Train `net` in place on uint8[n, 3, height, width], and return the seconds that it took.

    `labels` count from 0. `net` is left on the CPU in eval mode.
    """
    data = hashlib.sha256(np.ascontiguousarray(labels))
    data.update(photos)
    seconds = 0.0
    for at, learners in enumerate(net.copies):
        batches = Batches(photos, labels, recipe, seed + at)
        if batches.size < 2 * ranks.count():
            raise UsageError(f"--batch must be at least 2 for each of {ranks.count()} processes")
        steps = min(whole := recipe.epochs * batches.per_epoch, most_steps or whole)
        stamp = hashlib.sha256(repr((data.digest(), recipe, seed + at, steps)).encode())
        torch.manual_seed(seed + at)
        learners.backbone.load_pretrained()
        for layer in learners.heads.modules():
            if isinstance(layer, nn.Linear):
                layer.reset_parameters()
        trained = _Classifiers(learners, int(labels.max()) + 1, recipe)
        with _within_memory(batches.size):
            seconds += _descend(trained, batches, steps, checkpoints, stamp.hexdigest()[:16])
        trained.finish()
    net.cpu().to(memory_format=torch.contiguous_format).eval()
    return seconds


def _descend(
    trained: _Classifiers, batches: Batches, steps: int, kept: Checkpoints | None, stamp: str
) -> float:
    recipe, place = trained.recipe, device()
    trained.to(place).to(memory_format=torch.channels_last).train()
    for layer in trained.learners.backbone.early() if recipe.frozen else ():
        layer.requires_grad_(False).eval()
    optimiser, half = _optimiser(trained), half_type()
    progress = Progress(kept, stamp, trained, optimiser)
    scaler = torch.amp.GradScaler(place.type, enabled=half == torch.float16)
    loss_of, remaining = ranks.shared(trained), range(progress.step, steps)
    loaded = in_order(batches.at, remaining, LOADERS if place.type == "cuda" else 1)
    hidden = None if ranks.is_first() else True
    for photos, labels in tqdm(loaded, "cnn", steps, False, disable=hidden, initial=progress.step):
        torch.manual_seed(int(stamp[:8], 16) + progress.step)  # for dropout
        for group in optimiser.param_groups:
            group["lr"] = group["share"] * recipe.rate_at((progress.step + 0.5) / steps)
        with torch.autocast(place.type, half, enabled=half is not None):
            loss = loss_of(batch_of(torch.from_numpy(photos)), torch.from_numpy(labels).to(place))
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        progress.advance(steps, loss.detach())
    optimiser.zero_grad()
    ranks.agree_on_statistics(trained)
    return progress.seconds


def _optimiser(trained: _Classifiers) -> torch.optim.Optimizer:
    recipe, learners = trained.recipe, trained.learners
    groups = [
        {"params": list(learners.backbone.parameters()), "share": recipe.backbone_rate},
        {"params": [*learners.heads.parameters(), *trained.classifiers.parameters()], "share": 1},
    ]
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(groups, recipe.rate, MOMENTUM, weight_decay=recipe.decay, fused=True)
    kind = torch.optim.Adam if recipe.optimiser == "adam" else torch.optim.AdamW
    return kind(groups, recipe.rate, weight_decay=recipe.decay, fused=True)


@contextmanager
def _within_memory(batch: int) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # On the CPU torch has no class for it.
        if not isinstance(error, torch.OutOfMemoryError | MemoryError) and (
            "can't allocate memory" not in str(error)
        ):
            raise
        raise UsageError(
            f"a batch of {batch} photos does not fit in memory: "
            f"try --batch {max(batch // 2, 2)}, or a smaller --size"
        ) from error

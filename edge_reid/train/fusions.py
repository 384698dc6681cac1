"""Fit the fusions that learn, on the members' outputs for photos of training identities."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_reid.data.samples import Sample
from edge_reid.errors import MissingExtraError
from edge_reid.features.photo import Photo
from edge_reid.model.encoder import Encoder
from edge_reid.model.fusion import FUSED_BITS, LEARNED, NN_TRIPLET, WEIGHTED_TRIPLET
from edge_reid.model.members import Member
from edge_reid.parallel import in_order
from edge_reid.progress import progress
from edge_reid.train import paper
from edge_reid.train.loop import device, optimise, staged
from edge_reid.train.losses import triplet_loss
from edge_reid.train.sampling import Numbers, Partners, draw_triplets
from edge_reid.train.windows import PLACES, SHARPNESS

FITTING_IDENTITIES, FITTING_PHOTOS = 250, 4  # at most; a run keeps these photos for its exports
FACTORS = (0.01, 100)  # on a member's outputs, as the authors searched them
TRIALS = 200
WEIGHT_STEPS, WEIGHT_RATE = 300, 0.02
MIXER_STEPS, MIXER_RATE, MIXER_PAIRS, MIXER_HIDDEN = 300, 5e-3, 96, 64


@dataclass(frozen=True)
class Fused:
    members: tuple[Member, ...]  # with their weights
    net: nn.Module | None = None


class Mixer(nn.Module):
    """Our fusion net. It mixes the members at each place alone, so it has little to overfit."""

    def __init__(self, bits: int) -> None:
        super().__init__()
        self.missing = -bits % PLACES  # a head may have fewer bits than there are places
        inputs, outputs = (bits + self.missing) // PLACES, FUSED_BITS // PLACES
        self.direct = nn.Linear(inputs, outputs, bias=False)
        self.bent = nn.Sequential(
            nn.Linear(inputs, MIXER_HIDDEN, bias=False),
            nn.Tanh(),  # with no bias anywhere, each bit stays as often set as not
            nn.Linear(MIXER_HIDDEN, outputs, bias=False),
        )

    def forward(self, joined: Tensor) -> Tensor:
        joined = nn.functional.pad(joined, (0, self.missing)) if self.missing else joined
        places = joined.reshape(-1, self.direct.in_features, PLACES).mT
        return (self.direct(places) + self.bent(places)).flatten(1)


def new_net(members: Sequence[Member]) -> nn.Module:
    bits = sum(member.bits for member in members)
    return paper.dense_net(bits, bits=FUSED_BITS) if members[0].input == "raw" else Mixer(bits)


def fit_encoder(fusion: str, encoder: Encoder, samples: Sequence[Sample], seed: int) -> Fused:
    """The fusion of `encoder`'s members as they compute, in whatever runtime and precision."""
    if fusion not in LEARNED:
        return Fused(tuple(replace(member, weight=1.0) for member in encoder.members))
    rows = in_order(lambda sample: encoder.joined_outputs(Photo(sample.path)), samples)
    joined = np.stack(list(progress(rows, "fusion", len(samples))))
    outputs = np.split(joined, np.cumsum([m.bits for m in encoder.global_members])[:-1], axis=1)
    labels = np.unique([sample.identity for sample in samples], return_inverse=True)[1]
    if fusion == NN_TRIPLET:
        return Fused(encoder.members, fit_net(encoder.global_members, joined, labels, seed))
    distances = np.stack([hamming(each, each) for each in outputs])
    weights = fit_weights(fusion, distances, labels, seed)
    found = dict(zip(encoder.global_members, weights, strict=True))
    return Fused(tuple(replace(m, weight=found.get(m, 1.0)) for m in encoder.members))


def hamming(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Outputs [a, bits] and [b, bits] -> the distances of their codes, int32[a, b]."""
    ones, others = (np.where(each > 0, np.float32(1), np.float32(-1)) for each in (first, second))
    return ((first.shape[1] - ones @ others.T) / 2).astype(np.int32)


def fit_net(members: Sequence[Member], joined: np.ndarray, labels: Numbers, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    net = new_net(members)
    if isinstance(net, paper.PaperNet):
        paper.fit(net, joined, labels, seed, NN_TRIPLET)
        return net
    partners, photos = Partners(labels, np.random.default_rng(seed)), staged(joined)

    def loss_of_step() -> Tensor:
        first, second = partners.draw(MIXER_PAIRS)
        outputs = net(photos[np.concatenate([first, second])].to(device()))
        anchor, positive = torch.tanh(SHARPNESS * outputs / outputs.std()).chunk(2)
        same = torch.from_numpy(labels[first, None] == labels[first]).to(device())
        hardest = (anchor @ positive.T).masked_fill(same, -torch.inf).argmax(dim=1)
        return triplet_loss(anchor, positive, positive[hardest])

    optimise(net, loss_of_step, MIXER_STEPS, MIXER_RATE, NN_TRIPLET)
    return net


def fit_weights(fusion: str, distances: np.ndarray, labels: Numbers, seed: int) -> list[float]:
    """Each member's distances among n photos, [members, n, n] -> its weight; the largest is 1.

    A factor on a member's outputs weighs its squared distances by the factor's square.
    """
    distances = distances.astype(np.float32)
    fit = _by_triplets if fusion == WEIGHTED_TRIPLET else _by_accuracy
    weights = np.square(fit(distances, labels, seed))
    return [float(f"{weight:.4g}") for weight in weights / weights.max()]


def _by_triplets(distances: np.ndarray, labels: Numbers, seed: int) -> np.ndarray:
    anchor, positive, negative = draw_triplets(
        labels, paper.TRIPLETS, np.random.default_rng(seed)
    ).T
    leads = distances[:, anchor, negative] - distances[:, anchor, positive]
    # The margin of 1 is then the usual distance between two photos.
    scaled = torch.from_numpy(leads / max(float(distances.sum(axis=0).mean()), 1e-9))
    logs = torch.zeros(len(distances), requires_grad=True)
    optimiser = torch.optim.Adam([logs], WEIGHT_RATE)
    for _ in range(WEIGHT_STEPS):
        optimiser.zero_grad()
        functional.relu(1 - (2 * logs).exp() @ scaled).mean().backward()
        optimiser.step()
    return logs.detach().exp().numpy().clip(*FACTORS)


def _by_accuracy(distances: np.ndarray, labels: Numbers, seed: int) -> np.ndarray:
    """Rank-1, each photo against all the others. Where none does better, the factors stay equal."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about its AutoML extra, which is not needed
            from flaml import tune
            from flaml.tune.searcher.blendsearch import CFO
    except ImportError as error:
        raise MissingExtraError("The weighted-accuracy fusion", "train") from error
    logging.getLogger("flaml").setLevel(logging.ERROR)
    same = labels[:, None] == labels
    but_true = np.where(same & ~np.eye(len(same), dtype=bool), 0, np.inf).astype(np.float32)
    but_false = np.where(same, np.inf, 0).astype(np.float32)
    keys, tried = [f"factor{n}" for n in range(len(distances))], []

    def rank1(config: dict[str, float]) -> dict[str, float]:
        factors = np.array([config[key] for key in keys], np.float32)
        total = np.tensordot(factors**2, distances, 1)
        hits = (total + but_true).min(axis=1) < (total + but_false).min(axis=1)
        tried.append((hits.mean(), factors))
        return {"rank1": float(hits.mean())}

    space = dict.fromkeys(keys, tune.loguniform(*FACTORS))
    start = [dict.fromkeys(keys, 1.0)]
    search = CFO(metric="rank1", mode="max", space=space, points_to_evaluate=start, seed=seed)
    tune.run(
        rank1, space, metric="rank1", mode="max", search_alg=search, num_samples=TRIALS, verbose=0
    )
    return max(tried, key=lambda trial: trial[0])[1]

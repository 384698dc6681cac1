"""Tiny people, who differ in the colours of their clothes. Under torchrun, it trains on them."""

import hashlib
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import interpolate

from edge_reid.train import inception, paper, ranks
from edge_reid.train.cnn import fitting
from edge_reid.train.cnn.nets import CnnNet
from edge_reid.train.cnn.recipes import RECIPES

TINY = replace(
    RECIPES["edge"], net="mobilenet-4x64", size=(32, 64), fitted=False, epochs=2, batch=16
)
SMALLEST = (75, 75)  # that InceptionV3 takes


def figures(people, views, seed=0):
    """uint8[n, 3, 64, 32] and labels. The clutter beside each person misleads an untrained net."""
    rng, labels = np.random.default_rng(seed), np.arange(people).repeat(views)
    photos = rng.integers(88, 168, size=(len(labels), 3, 4, 4)).repeat(16, 2).repeat(8, 3)
    clothes = rng.integers(256, size=(people, 3, 2, 1))[labels]
    photos[:, :, 8:56, 8:24] = clothes.repeat(24, 2)
    return photos.astype(np.uint8), labels


def rank1(net, photos, labels):
    with torch.no_grad():
        signs = net(torch.from_numpy(photos).float()).sign()
    likeness = (signs @ signs.T).fill_diagonal_(-torch.inf)
    return float(np.mean(labels[likeness.argmax(dim=1)] == labels))


def trained(member):
    torch.manual_seed(0)
    if member == "cnn":
        fitting.fit(net := CnnNet(TINY.architecture, TINY.size), *figures(48, 12), TINY, seed=0)
    elif member == "inception":
        net = inception.paper_net()
        net.layers[0].register_forward_pre_hook(lambda _, given: interpolate(*given, SMALLEST))
        inception.fit_paper(net, *figures(20, 4), 0, member, 2)
    else:
        layers = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.Flatten(), *paper.dense(256, 50))
        net = paper.PaperNet(layers, paper.Schedule(batch=100, chunk=30))
        paper.fit(net, *figures(200, 4), 0, member, 180)
    weights = b"".join(value.numpy().tobytes() for value in net.state_dict().values())
    return {
        "weights": hashlib.sha256(weights).hexdigest(),
        "rank1": rank1(net, *figures(24, 4, seed=1)),
    }


if __name__ == "__main__":
    with ranks.joined():
        Path(sys.argv[2], f"{os.environ['RANK']}.json").write_text(json.dumps(trained(sys.argv[1])))

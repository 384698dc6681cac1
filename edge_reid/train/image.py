"""The nets of `image`."""

from itertools import pairwise

from torch import nn

from edge_reid.features.pixels import PAPER_IMAGE
from edge_reid.train.paper import HIDDEN, PaperNet, Schedule, activated, dense
from edge_reid.train.windows import WindowNet

PAPER_CHANNELS = (3, 5, 7, 10, 15, 23, 34)  # each 1.5 times the last, rounded
PAPER_EMBEDDING = 100
SCHEDULE = Schedule(batch=256, chunk=32, mixed=True)
STEM_CHANNELS, MAPS = 16, 8


def paper_net() -> PaperNet:
    """RGB float32[n, 3, 230, 400] -> bits, by six convolutions and three dense layers."""
    layers: list[nn.Module] = []
    width, height = PAPER_IMAGE
    for number, channels in enumerate(pairwise(PAPER_CHANNELS)):
        layers += activated(nn.Conv2d(channels[0], channels[1], 3))
        if number % 2:
            layers.append(nn.MaxPool2d(2))
            width, height = (width - 4) // 2, (height - 4) // 2
    head = dense(PAPER_CHANNELS[-1] * width * height, HIDDEN, HIDDEN, PAPER_EMBEDDING)
    return PaperNet(nn.Sequential(*layers, nn.Flatten(), *head), SCHEDULE)


def our_net() -> WindowNet:
    """Relief float32[n, 1, 64, 192] -> bits. It learns the windows' statistics itself."""
    stem = nn.Sequential(
        nn.Conv2d(1, STEM_CHANNELS, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.AvgPool2d(2),
        nn.Conv2d(STEM_CHANNELS, MAPS, 1),
    )
    return WindowNet(MAPS, stem=stem)

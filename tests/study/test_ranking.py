from pathlib import Path

import numpy as np
import pytest

from edge_reid.data.samples import Sample
from edge_reid.evaluate.protocol import Trial
from edge_reid.study.cnn.ranking import ranked


def seeded():
    """Outputs, identities and cameras of 100 queries and then 400 photos of a gallery."""
    rng = np.random.RandomState(0)  # whose numbers numpy will never change
    people, cameras = rng.randint(90, size=500), rng.randint(3, size=500)
    outputs = rng.randn(90, 8)[people] + rng.randn(3, 8)[cameras] / 2 + rng.randn(500, 8) / 2
    return outputs, people, cameras


def test_the_scorer_gives_the_figures_of_torchreid():
    """They are those of its `eval_market1501` on the same Euclidean distances."""
    outputs, people, cameras = seeded()
    samples = [
        Sample(Path(str(n)), str(person), str(camera))
        for n, (person, camera) in enumerate(zip(people, cameras, strict=True))
    ]
    trial = Trial(tuple(samples[100:]), tuple(samples[:100]), frozenset())
    found = ranked(np.split(outputs, 2, axis=1), trial)["joined"][-1]["euclidean"]
    figures = [found[key] for key in ("rank1", "rank5", "rank10", "map")]
    assert figures == pytest.approx([0.168421, 0.442105, 0.6, 0.199297], abs=1e-6)

import numpy as np
import pytest
import torch

from edge_reid.data.scenes import scenes
from edge_reid.features.pairs import pair_maps
from edge_reid.features.sampling import STEPS
from edge_reid.train import judge, patches


@pytest.fixture(scope="module")
def textured():
    return [scene for seed in range(14) for scene in scenes(seed) if scene.textured]


def test_scenes_depend_on_their_seed_alone():
    first, again, other = (next(scenes(seed)).query.grey for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_patch_net_learns_to_find_a_point_again(textured):
    rng, found = np.random.default_rng(0), []
    for scene in textured:
        pose = np.linalg.inv(scene.same.pose) @ scene.query.pose
        found.append(patches.patch_pairs(scene.query.grey, scene.same.grey, pose, rng, 200))
    trained, tested = np.concatenate(found[6:]), np.concatenate(found[:6])

    def recall(net):
        with torch.no_grad():
            bits = net(torch.from_numpy(tested / np.float32(STEPS))).sign()
        return ((bits[:, 0] @ bits[:, 1].T).argmax(1) == torch.arange(len(bits))).float().mean()

    torch.manual_seed(0)
    before = recall(net := patches.PatchNet())
    patches.fit(net, trained, seed=0, steps=250, rate=3e-3)
    assert recall(net) > before + 0.1


def test_the_judge_learns_to_tell_a_surface_from_its_lookalike(textured):
    rng = np.random.default_rng(0)
    aligned = np.stack([judge.aligned_scene(scene, rng) for scene in textured])
    torch.manual_seed(0)
    judge.fit(net := judge.JudgeNet(), aligned[9:], seed=0, steps=40)

    def mean_odds(side):
        maps = np.stack([pair_maps(s[0], s[side]) for s in aligned[:9] / np.float32(STEPS)])
        with torch.no_grad():
            return net(torch.from_numpy(maps)).mean()

    assert mean_odds(1) > mean_odds(2) + 0.5

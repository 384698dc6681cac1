import copy

import numpy as np
import pytest
import torch

from edge_reid.train.windows import WindowNet, fit


def photos(identities, views, seed=0, channels=1):
    """Smooth textures, each view shifted sideways and under fine noise twice as strong."""
    rng = np.random.default_rng(seed)
    textures = rng.standard_normal((identities, channels, 16, 12)).repeat(4, axis=-1)
    labels = np.arange(identities).repeat(views)
    maps = np.stack([np.roll(textures[label], rng.integers(-2, 3), axis=-1) for label in labels])
    return (maps + 2 * rng.standard_normal(maps.shape)).astype(np.float32) / 2, labels


def fresh(channels=1):
    torch.manual_seed(0)
    return WindowNet(channels)


def outputs(net, maps):
    with torch.no_grad():
        return net(torch.from_numpy(maps))


def differing_bits(net, maps, labels):
    """The share of bits that differ between photos of one identity, and between strangers."""
    bits = outputs(net, maps).numpy() > 0
    distances = (bits[:, None] != bits).mean(axis=-1)
    same = labels[:, None] == labels
    return distances[same & ~np.eye(len(bits), dtype=bool)].mean(), distances[~same].mean()


def gap_on_unseen_identities(net):
    genuine, strangers = differing_bits(net, *photos(20, 3, seed=1))
    return strangers - genuine


@pytest.fixture(scope="module")
def trained():
    net = fresh()
    fit(net, *photos(40, 3), seed=0, title="test", steps=40)
    return net


@pytest.mark.parametrize("channels", [1, 3])
def test_a_photo_gives_1024_outputs_whatever_else_is_in_the_batch(channels):
    net, (maps, _) = fresh(channels), photos(2, 2, channels=channels)
    assert outputs(net, maps).shape == (4, 1024)
    torch.testing.assert_close(outputs(net, maps)[:1], outputs(net, maps[:1]))


def test_the_three_members_are_small_enough_to_ship():
    states = [fresh(channels).state_dict() for channels in (1, 3, 3)]
    assert sum(values.numel() for state in states for values in state.values()) < 120_000


def test_training_widens_the_gap_between_unseen_identities(trained):
    assert gap_on_unseen_identities(trained) > 2 * gap_on_unseen_identities(fresh())


def test_a_trained_net_is_ready_for_export_with_standard_outputs(trained):
    values = outputs(trained, photos(50, 2, seed=1)[0])
    assert not trained.training
    assert values.device.type == "cpu"
    assert values.mean().item() == pytest.approx(0, abs=0.05)
    assert values.std().item() == pytest.approx(1, abs=0.15)


def test_a_pattern_on_every_object_does_not_bring_strangers_together():
    maps, labels = photos(240, 2)
    maps += photos(1, 1, seed=2)[0]
    net = fresh()
    fit(net, maps[:440], labels[:440], seed=0, title="test", steps=10)
    assert differing_bits(net, maps[440:], labels[440:])[1] > 0.47


def test_fine_tuning_on_four_identities_keeps_a_good_net_good(trained):
    net = copy.deepcopy(trained)
    fit(net, *photos(4, 3, seed=3), seed=0, title="test", steps=40)
    assert gap_on_unseen_identities(net) > 0.85 * gap_on_unseen_identities(trained)


def test_one_photo_per_identity_is_enough_to_learn_from():
    net = fresh()
    fit(net, *photos(60, 1), seed=0, title="test", steps=40)
    assert gap_on_unseen_identities(net) > 1.3 * gap_on_unseen_identities(fresh())


def test_blank_photos_leave_the_weights_finite():
    net = fresh()
    fit(net, np.zeros((3, 1, 16, 48), np.float32), np.array([7, 7, -2]), 0, "test", steps=3)
    assert all(values.isfinite().all() for values in net.state_dict().values())


def test_the_seed_decides_the_result():
    maps, labels = photos(6, 2)
    nets = [fresh(), fresh(), fresh()]
    for net, seed in zip(nets, (1, 1, 2), strict=True):
        fit(net, maps[1:], labels[1:], seed, "test", steps=3)
    first, again, other = (outputs(net, maps) for net in nets)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)

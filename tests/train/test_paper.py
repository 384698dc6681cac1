import numpy as np
import pytest
import torch

from edge_reid.errors import DatasetError
from edge_reid.train.paper import FAINT_UNIT, dense_net, fit


def photos(identities=8, views=4):
    """Maps in grey levels, where exposure varies more than the identities do."""
    rng = np.random.default_rng(0)
    labels = np.arange(identities).repeat(views)
    textures = rng.normal(120, 8, (identities, 1, 16, 48))[labels]
    exposures = rng.uniform(0.7, 1.3, (len(labels), 1, 1, 1))
    return (textures * exposures + rng.normal(0, 4, textures.shape)).astype(np.float32), labels


def trained(maps, labels, seed=0, **options):
    torch.manual_seed(0)
    net = dense_net(768)
    fit(net, maps, labels, seed, "test", **options)
    return net.requires_grad_(False)


def distances(rows):
    return torch.cdist(rows.double(), rows.double())


def test_the_net_has_the_papers_dense_layers():
    weights = [values for values in dense_net(2304).parameters() if values.requires_grad][::2]
    assert [tuple(values.shape) for values in weights] == [(100, 2304), (100, 100), (50, 100)]


def test_training_brings_photos_of_one_identity_nearest():
    maps, labels = photos()
    net = trained(maps, labels, steps=180)
    nearest = distances(net(torch.from_numpy(maps))).fill_diagonal_(torch.inf).argmin(dim=1)
    assert not net.training
    assert (labels[nearest] == labels).mean() > 0.9


def test_outputs_are_centred_and_keep_the_distances_of_the_z_scores():
    maps, labels = photos()
    net = trained(maps, labels, steps=2)
    outputs, embeddings = net(torch.from_numpy(maps)), net.embed(torch.from_numpy(maps))
    spread = embeddings.std(dim=0)
    live = embeddings[:, spread > FAINT_UNIT * spread.max()]
    z_scores = (live - live.mean(dim=0)) / live.std(dim=0, correction=0)
    assert outputs.shape == (len(maps), 512)
    assert outputs.mean(dim=0).abs().max() < 1e-3
    torch.testing.assert_close(distances(outputs), distances(z_scores), atol=1e-3, rtol=1e-3)


def test_a_unit_that_was_dead_in_training_never_moves_the_outputs():
    net = dense_net(768)
    net.set_z_score(torch.zeros(50), torch.arange(50.0))
    assert not net.expand(torch.eye(50)[0]).any()


def test_the_seed_decides_the_result():
    maps, labels = photos()
    first, again, other = (
        trained(maps, labels, seed, steps=2)(torch.from_numpy(maps)) for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_identities_with_one_photo_may_be_among_the_others():
    maps, _ = photos(4, 1)
    net = trained(maps, np.array([5, 9, 2, 9]), steps=2)
    assert net(torch.from_numpy(maps)).isfinite().all()


@pytest.mark.parametrize(("identities", "views"), [(1, 4), (4, 1)])
def test_photos_that_make_no_triplet_are_refused(identities, views):
    with pytest.raises(DatasetError, match="two identities"):
        trained(*photos(identities, views))

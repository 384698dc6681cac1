import numpy as np
import pytest

from benchmarks.references import plain_graph
from edge_reid.features.graph import FEATURES, NEIGHBOURS, spot_graph
from edge_reid.features.photo import Photo
from edge_reid.model.members import GLOBAL_MEMBERS


def patches(seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((64, 192), np.float32), rng.integers(0, 256, (64, 192, 3), np.uint8)


@pytest.mark.parametrize("size", [(250, 50), (1000, 100)])
def test_the_graph_is_scipys(size):
    # A spot that lies midway between two centres goes either way, as the rounding has it.
    same = [
        np.isclose(spot_graph(*patches(seed), *size), plain_graph(*patches(seed), *size), atol=1e-4)
        for seed in range(10)
    ]
    assert np.mean([each.all(axis=1) for each in same]) > 0.95


def test_a_node_lies_on_each_blob_and_is_joined_to_its_nearest():
    anomaly, colours = np.zeros((64, 192), np.float32), patches(0)[1]
    for blob in range(6):
        anomaly[30:32, 32 * blob + 15 : 32 * blob + 17] = -1 - blob
    graph = spot_graph(anomaly, colours, spots=24, nodes=6)
    order = graph[:, 0].argsort()
    np.testing.assert_allclose(graph[order, 0], np.linspace(-5 / 6, 5 / 6, 6), atol=1e-6)
    assert graph[order, FEATURES.index("anomaly")].tolist() == [-1, -2, -3, -4, -5, -6]
    assert graph[order[0], len(FEATURES) + order].tolist() == [1, 1, 1, 1, 0, 0]
    assert (graph[:, len(FEATURES) :].sum(axis=1) == NEIGHBOURS + 1).all()


def test_more_spots_than_patches_are_refused():
    with pytest.raises(ValueError, match="250 spots"):
        spot_graph(np.zeros((4, 4), np.float32), np.zeros((4, 4, 3), np.uint8))


@pytest.mark.parametrize("name", GLOBAL_MEMBERS)
def test_every_input_is_finite_and_of_one_shape_for_any_photo(name, photo):
    odd = [np.zeros((16, 16), np.uint8), np.full((900, 20, 3), 255, np.uint8)]
    for feature in GLOBAL_MEMBERS[name].values():
        found = np.stack([feature(Photo(source)) for source in (photo(0), *odd)])
        assert np.isfinite(found).all()

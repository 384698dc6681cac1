"""The quantile and graph features in plain NumPy and SciPy: the kernels' peers, and their check."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

from edge_reid.features.graph import NEIGHBOURS, NODES, ROUNDS, SPOTS
from edge_reid.features.quantiles import LEVELS


def plain_quantiles(grey: np.ndarray, bands: int = 1) -> np.ndarray:
    return np.quantile(grey.reshape(bands, -1, grey.shape[1]), LEVELS, axis=1)


def plain_graph(
    anomaly: np.ndarray, colours: np.ndarray, spots: int = SPOTS, nodes: int = NODES
) -> np.ndarray:
    magnitudes, size = np.abs(anomaly).ravel(), np.array(anomaly.shape[::-1])
    chosen = np.argpartition(-magnitudes, spots - 1)[:spots]
    chosen = chosen[np.argsort(-magnitudes[chosen])]
    places = np.stack(np.divmod(chosen, size[0])[::-1], axis=1).astype(np.float64)
    starts, nearest = [], np.full(spots, np.inf)
    for _ in range(nodes):
        starts.append(places[nearest.argmax()])
        nearest = np.minimum(nearest, cdist(starts[-1][None], places, "sqeuclidean")[0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an empty cluster stays where it is
        centres, cluster = kmeans2(places, np.array(starts), ROUNDS, minit="matrix")

    counts, peaks = np.bincount(cluster, minlength=nodes), np.zeros(nodes)
    np.maximum.at(peaks, cluster, magnitudes[chosen])
    spreads = np.abs(places - centres[cluster]) * 2 / size
    values = (*spreads.T, anomaly.ravel()[chosen], *colours.reshape(-1, 3)[chosen].T / 255)
    means = [np.bincount(cluster, each, nodes) / np.maximum(counts, 1) for each in values]
    joined = np.zeros((nodes, nodes))
    neighbours = np.argsort(cdist(centres, centres), kind="stable")[:, : NEIGHBOURS + 1]
    np.put_along_axis(joined, neighbours, 1, axis=1)
    described = (
        (2 * centres + 1) / size - 1,
        counts * nodes / spots,
        *means[:3],
        peaks,
        *means[3:],
    )
    return np.column_stack([*described, joined])

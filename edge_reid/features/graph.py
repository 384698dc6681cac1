"""A photo's most anomalous spots as a graph, from which `graph` is made."""

import numpy as np
from numpy.typing import NDArray

from edge_reid.jit import exact_kernel

SPOTS, NODES, NEIGHBOURS = 250, 50, 3  # as in the authors' library
ROUNDS = 4  # of k-means, which has mostly settled by then
# A node's columns. Places and spreads are in half frames, from the middle of the photo.
FEATURES = ("x", "y", "size", "spread x", "spread y", "anomaly", "peak", "blue", "green", "red")
BINS = 1024  # of the histogram that finds the most anomalous
BINS_A_UNIT = 128


def spot_graph(
    anomaly: NDArray[np.float32], colours: NDArray[np.uint8], spots: int = SPOTS, nodes: int = NODES
) -> NDArray[np.float32]:
    """Each patch's signed anomaly [H, W] and colour [H, W, 3] -> float32[nodes, 10 + nodes].

    The `spots` patches of greatest magnitude are clustered by place. A row holds a cluster's
    FEATURES, then a 1 for itself and for each of its nearest NEIGHBOURS. Ties go to the earlier.
    """
    if colours.shape != (*anomaly.shape, 3) or not NEIGHBOURS < nodes <= spots <= anomaly.size:
        raise ValueError(f"cannot make {nodes} nodes of {spots} spots in {list(anomaly.shape)}")
    anomaly = np.ascontiguousarray(anomaly, np.float32)
    chosen = _most_anomalous(anomaly.ravel(), spots)
    ys, xs = (axis.astype(np.float32) for axis in np.divmod(chosen, anomaly.shape[1]))
    centres, cluster = _cluster(xs, ys, nodes)
    graph = np.zeros((nodes, len(FEATURES) + nodes), np.float32)
    _describe(anomaly, np.ascontiguousarray(colours), chosen, centres, cluster, graph)
    _join(centres, graph)
    return graph


@exact_kernel
def _most_anomalous(anomaly: NDArray[np.float32], count: int) -> NDArray[np.int64]:
    """Indices, the greatest magnitude first. A histogram spares sorting all the others."""
    levels = np.empty(len(anomaly), np.uint16)
    for at in range(len(anomaly)):
        level = abs(anomaly[at]) * np.float32(BINS_A_UNIT)
        levels[at] = np.uint16(level if level < np.float32(BINS - 1) else np.float32(BINS - 1))
    counts = np.zeros(BINS, np.int32)
    for level in levels:
        counts[level] += 1
    floor, above = BINS, 0
    while above < count:
        floor -= 1
        above += counts[floor]
    candidates, found = np.empty(above, np.int64), 0
    for at in range(len(levels)):
        if levels[at] >= floor:
            candidates[found] = at
            found += 1
    return candidates[np.argsort(-np.abs(anomaly[candidates]), kind="mergesort")[:count]]


@exact_kernel
def _cluster(
    xs: NDArray[np.float32], ys: NDArray[np.float32], count: int
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """k-means: the centres [count, 2] and each spot's cluster.

    It starts from the first spot and then always the farthest, so that two photos start alike.
    """
    centres = np.empty((count, 2), np.float32)
    nearest, cluster = np.full(len(xs), np.inf, np.float32), np.zeros(len(xs), np.int32)
    for node in range(count):
        farthest = np.argmax(nearest.view(np.int32))  # which orders as the floats do, but faster
        centres[node, 0], centres[node, 1] = xs[farthest], ys[farthest]
        _claim(xs, ys, xs[farthest], ys[farthest], node, nearest, cluster)
    for turn in range(ROUNDS):
        if turn:
            nearest[:] = np.inf
            for node in range(count):
                _claim(xs, ys, centres[node, 0], centres[node, 1], node, nearest, cluster)
        sums = np.zeros((count, 3), np.float32)
        for spot in range(len(xs)):
            sums[cluster[spot], 0] += xs[spot]
            sums[cluster[spot], 1] += ys[spot]
            sums[cluster[spot], 2] += 1
        for node in range(count):
            if sums[node, 2]:
                centres[node, 0] = sums[node, 0] / sums[node, 2]
                centres[node, 1] = sums[node, 1] / sums[node, 2]
    return centres, cluster


@exact_kernel
def _claim(
    xs: NDArray[np.float32],
    ys: NDArray[np.float32],
    x: float,
    y: float,
    node: int,
    nearest: NDArray[np.float32],
    cluster: NDArray[np.int32],
) -> None:
    """Give `node` the spots that are nearer to (x, y) than to any centre so far."""
    for spot in range(len(xs)):
        across, down = xs[spot] - x, ys[spot] - y
        distance = across * across + down * down
        cluster[spot] = np.int32(node) if distance < nearest[spot] else cluster[spot]
        nearest[spot] = min(distance, nearest[spot])


@exact_kernel
def _describe(
    anomaly: NDArray[np.float32],
    colours: NDArray[np.uint8],
    chosen: NDArray[np.int64],
    centres: NDArray[np.float32],
    cluster: NDArray[np.int32],
    graph: NDArray[np.float32],
) -> None:
    height, width = anomaly.shape
    for spot in range(len(chosen)):
        node, y, x = cluster[spot], chosen[spot] // width, chosen[spot] % width
        graph[node, 2] += 1
        graph[node, 3] += abs(x - centres[node, 0]) * 2 / width
        graph[node, 4] += abs(y - centres[node, 1]) * 2 / height
        graph[node, 5] += anomaly[y, x]
        graph[node, 6] = max(graph[node, 6], abs(anomaly[y, x]))
        for channel in range(3):
            graph[node, 7 + channel] += colours[y, x, channel] / 255
    for node in range(len(graph)):
        graph[node, 0] = (2 * centres[node, 0] + 1) / width - 1
        graph[node, 1] = (2 * centres[node, 1] + 1) / height - 1
        for mean in (3, 4, 5, 7, 8, 9):
            graph[node, mean] /= max(graph[node, 2], 1)
        graph[node, 2] *= len(graph) / len(chosen)


@exact_kernel
def _join(centres: NDArray[np.float32], graph: NDArray[np.float32]) -> None:
    xs, ys = centres[:, 0].copy(), centres[:, 1].copy()
    distances = np.empty(len(xs), np.float32)
    for node in range(len(xs)):
        for other in range(len(xs)):
            across, down = xs[other] - xs[node], ys[other] - ys[node]
            distances[other] = across * across + down * down
        nearest = node
        for _ in range(NEIGHBOURS + 1):
            graph[node, len(FEATURES) + nearest], distances[nearest] = 1, np.inf
            nearest = int(np.argmin(distances.view(np.int32)))

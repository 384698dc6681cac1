"""What the kernels make of fixed inputs. As a program, it saves that for another CPU to check."""

import json
import platform
import sys

import numpy as np
from llvmlite import binding

from edge_reid.features import pairs
from edge_reid.features.photo import Photo
from edge_reid.features.points import POINTS, cut_patches, patch_frame
from edge_reid.features.surface import detail_map
from edge_reid.model.codes import pack_signs
from edge_reid.model.members import GLOBAL_MEMBERS
from edge_reid.search.align import align
from edge_reid.search.geometry import agreeing_points
from edge_reid.search.hamming import CodeTable
from edge_reid.search.index import PointIndex
from edge_reid.search.sieve import Sieve
from edge_reid.search.voting import poll

PHOTOS = 40


def of_pixels(pixels):
    photo = Photo(pixels)
    found = {
        f"{member} {name}": inputs[name](photo)
        for member, inputs in GLOBAL_MEMBERS.items()
        for name in inputs
    }
    grid = np.mgrid[-4:200:9.3, -4:200:9.3].reshape(2, -1).T.astype(np.float32, order="C")
    found["patches"] = cut_patches(photo.patch_maps.samples, grid, patch_frame(0.3))
    found["points"] = np.sort(photo.points[:100], axis=0)
    found["pair"] = pairs.pair_maps(photo.canvas, np.roll(photo.canvas, 3, axis=1))
    nudged = pairs.canvas_frame(photo.log.shape) + np.array([[0, 0, 1.5], [0, 0, -1], [0, 0, 0]])
    found["aligned"], _, found["bend"] = align(photo.canvas, detail_map(photo.log), nudged)
    return found


def of_codes():
    rng, found = np.random.default_rng(0), {}
    for table, words in ((CodeTable(4), 4), (CodeTable(48), 48), (Sieve(64), 64)):
        codes = rng.integers(0, 2**64, (1500, words), np.uint64)
        table.append(codes)
        table.hide([3, 700])
        found[f"nearest {words}"] = np.stack(table.nearest(codes[:5] ^ np.uint64(0xFF), 10))
        found[f"distances {words}"] = table.distances(codes[9])

    outputs = rng.standard_normal((PHOTOS, POINTS, 128), np.float32)
    offsets = rng.uniform(-90, 90, (PHOTOS, POINTS, 2)).astype(np.float32)
    index, alive = PointIndex(), np.ones(PHOTOS, np.bool_)
    for row in range(PHOTOS):
        index.add(row, pack_signs(outputs[row]), offsets[row], alive)
    query = outputs[7] + rng.standard_normal((POINTS, 128), np.float32)
    polled = poll(index, query, offsets[7], 50, 12, alive, np.arange(PHOTOS))
    found |= {"votes": np.array(polled.leaders), "bits": polled.packed, "chance": polled.chance}
    _, found["pose"], found["pairs"] = agreeing_points(
        polled.packed, offsets[7], polled.chance, pack_signs(outputs[7]), offsets[7] + 5, 50.0
    )
    return found


def assert_alike(found, expected):
    """Integers exactly. Floats may round otherwise, and so now and then flip a packed byte."""
    assert set(found) == set(expected)
    for name, values in expected.items():
        assert values.any(), name
        if values.dtype.kind == "f":
            assert np.linalg.norm(found[name] - values) < 0.002 * np.linalg.norm(values), name
        elif values.dtype == np.uint8:  # pixels, which OpenCV's cubic enlarging rounds otherwise
            assert np.abs(found[name].astype(int) - values).max() <= 1, name
        else:
            np.testing.assert_array_equal(found[name], values, err_msg=name)


if __name__ == "__main__":
    np.savez(sys.argv[2], **of_pixels(np.load(sys.argv[1])), **of_codes())
    print(json.dumps([platform.machine(), binding.get_host_cpu_name()]))

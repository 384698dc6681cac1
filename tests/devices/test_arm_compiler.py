"""What is too slow for CI: numba compiling on the emulated core, and the NEON that it emits."""

import re
import subprocess
import sys

import numpy as np
import pytest

from edge_reid import images
from tests.devices import kernels

pytestmark = pytest.mark.matrix

# An instruction that only the vectorised form of each kernel's hot loop has.
NEON = {
    "images.resampling._blend_rows": r"mla\s+v\d+\.8h",
    "features.surface._filter": r"fmla\s+v\d+\.4s",
    "features.sampling.pack_corners": r"fcvtzs\s+v\d+\.4s",
    "features.sampling.sample": r"frintm\s+v\d+\.4s",
    "features.pairs.pair_maps": r"fcmeq\s+v\d+\.4s",
    "features.points.patch_maps": r"fsqrt\s+v\d+\.4s",
    "features.points._add_extremes": r"fcmgt\s+v\d+\.4s",
    "search.align._tile_sums": r"fmla\s+v\d+\.4s",
    "search.geometry._pair_up": r"cnt\s+v\d+\.16b",
    "search.planes.measure": r"bsl\s+v\d+\.16b",
    "search.sieve._compare": r"cnt\s+v\d+\.16b",
    "search.voting._neighbours": r"addp\s+v\d+\.16b",
}


def test_the_emulated_numba_compiles_the_kernels_rightly(arm, photo, tmp_path):
    np.save(given := tmp_path / "pixels.npy", pixels := images.load(photo(0)))
    arm("cortex-a53", kernels.__file__, given, tmp_path / "out.npz", kernels=tmp_path / "cache")
    assert any((tmp_path / "cache").rglob("*.nbc"))
    expected = kernels.of_pixels(pixels) | kernels.of_codes()
    kernels.assert_alike(np.load(tmp_path / "out.npz"), expected)


@pytest.mark.parametrize("core", ["cortex-a53", "cortex-a72", "cortex-a76"])
def test_the_hot_kernels_are_vectorised(arm_root, devices, tmp_path, core):
    command = [sys.executable, devices / "cross_compile.py", arm_root, core, "--assembly", tmp_path]
    subprocess.run(command, check=True)
    scalar = [
        name
        for name, instruction in NEON.items()
        if not re.search(instruction, (tmp_path / f"edge_reid.{name}.s").read_text())
    ]
    assert scalar == []

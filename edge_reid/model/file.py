"""The `.reid` file: a plain zip of a manifest, nets and self-test vectors. None of it is code."""

import io
import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import numpy as np

from edge_reid.errors import EdgeReidError, ModelError
from edge_reid.features import pairs
from edge_reid.features.points import POINTS
from edge_reid.model.encoder import Encoder
from edge_reid.model.fusion import FUSED_BITS, FUSION_NET
from edge_reid.model.manifest import Manifest
from edge_reid.model.members import JUDGE, LOCAL
from edge_reid.model.providers import fastest, offered
from edge_reid.model.runtime import Net, Target, load_net
from edge_reid.parallel import cores

ASSETS = Path(__file__).parents[1] / "assets"
BUILT_IN = {"builtin": ASSETS / "onnx.reid", "builtin-tflite": ASSETS / "tflite.reid"}
BUILT_IN_TITLE = "the built-in surfaces model"
MAX_BYTES = 500_000_000  # packed or unpacked; a gallery holds the file in one SQLite value
TOO_LARGE = f"it is larger than the limit of {MAX_BYTES:,} bytes"
ZIP_HEADERS = 76  # bytes for each part, besides its name twice
SEEN_BYTES = 8  # of each training photo's digest
# Of the outputs' RMS. Runtimes round int8 differently, by a few percent; a fault is near 100%.
SELF_TEST_TOLERANCE = 0.15


class Model:
    """A loaded model, which has passed its self-test."""

    def __init__(self, blob: bytes, origin: str) -> None:
        self.blob, self.origin = blob, origin
        self.providers: dict[str, str] = {}  # where each net runs, if there was a choice
        try:
            parts = _unzip(blob)
            self.manifest = Manifest.from_json(parts["manifest.json"], "model")
            nets = self._tested_nets(parts)
            self.encoder = Encoder(self.manifest.members, nets, self.manifest.fusion)
            self._seen = parts["seen.bin"]
        except ModelError as error:
            raise ModelError(f"cannot use {origin}: {error}") from error
        except EdgeReidError:
            raise
        except ImportError as error:
            raise ModelError(f"cannot use {origin}: its runtime does not load ({error})") from error
        except Exception as error:  # zipfile, zlib and numpy share no narrower base
            raise ModelError(
                f"cannot use {origin}: it is damaged, or no model ({error})"
            ) from error

    @cached_property
    def seen(self) -> frozenset[bytes]:
        """How the digests begin of the photos that it was trained or calibrated on."""
        return split_seen(self._seen)

    @property
    def threads(self) -> int:
        """Photos to work on at once, unless the user says."""
        return min(cores(), self.manifest.threads or cores())

    def describe(self) -> str:
        """Known by its bytes, since the built-in model may come out of a gallery."""
        built_in = any(
            path.exists() and path.read_bytes() == self.blob for path in BUILT_IN.values()
        )
        nets_on: dict[str, list[str]] = {}
        for net, provider in self.providers.items():
            nets_on.setdefault(provider, []).append(net)
        where = "".join(f"; {'+'.join(nets)} on {provider}" for provider, nets in nets_on.items())
        return f"{BUILT_IN_TITLE if built_in else self.origin} ({self.manifest.describe()}{where})"

    def bytes_with(self, subset: Encoder) -> int:
        """The size of an export of a subset of its members."""
        with zipfile.ZipFile(io.BytesIO(self.blob)) as archive:
            dropped = map(archive.getinfo, self._parts_beyond(subset))
            sizes = (part.compress_size + ZIP_HEADERS + 2 * len(part.filename) for part in dropped)
            return len(self.blob) - sum(sizes)

    def cut_down(self, members: Iterable[str]) -> bytes:
        """A model of some members, to measure. Only `export` would give it the right threshold."""
        subset = self.encoder.subset(members)
        parts = _unzip(self.blob) | {
            "manifest.json": self._manifest_of(subset).to_json("model").encode()
        }
        dropped = self._parts_beyond(subset)
        return _zip({name: data for name, data in parts.items() if name not in dropped})

    def _manifest_of(self, subset: Encoder) -> Manifest:
        return replace(self.manifest, members=subset.members, fusion=subset.fusion)

    def _parts_beyond(self, subset: Encoder) -> set[str]:
        nets = set(self.manifest.nets) - set(self._manifest_of(subset).nets)
        return {part for net in nets for part in _parts_of(net, self.manifest.target)}

    def _tested_nets(self, parts: Mapping[str, bytes]) -> dict[str, Net]:
        target = self.manifest.target
        shapes: dict[str, tuple[int, ...]] = {m.name: (m.bits,) for m in self.manifest.members}
        shapes[JUDGE] = (1, pairs.HEIGHT // pairs.CELL, pairs.WIDTH // pairs.CELL)
        shapes[FUSION_NET] = (FUSED_BITS,)
        nets = {}
        for name in self.manifest.nets:
            net, *tests = (parts[part] for part in _parts_of(name, target))
            nets[name] = load_net(cast(Target, target), net)
            given, expected = (np.load(io.BytesIO(test)).astype(np.float32) for test in tests)
            passes = partial(_passes, given, expected)
            if not (passes(nets[name]) and expected.shape[1:] == shapes[name]):
                raise ModelError(
                    f"its {name} net fails the self-test, so this {target} runtime would give "
                    "wrong answers: upgrade the runtime, or export in another precision"
                )
            if target == "onnx" and offered():
                usual = np.resize(given, (POINTS if name == LOCAL else 1, *given.shape[1:]))
                nets[name], self.providers[name] = fastest(
                    net, nets[name], passes, usual, self.manifest.precision
                )
        return nets


def _passes(given: np.ndarray, expected: np.ndarray, net: Net) -> bool:
    found, limit = net(given), SELF_TEST_TOLERANCE * np.linalg.norm(expected)
    return found.shape == expected.shape and bool(np.linalg.norm(found - expected) < limit)


def load_model(source: str | os.PathLike[str] | None = None) -> Model:
    """Load a `.reid` file, or by name a built-in surfaces model, which is the default."""
    name = os.fspath("builtin" if source is None else source)
    path = BUILT_IN.get(name, Path(name))
    try:
        if path.is_dir():
            raise ModelError(f"{name} is a folder: `edge-reid export` makes a model of a run")
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ModelError(f"cannot use the model {name}: {TOO_LARGE}")
        with path.open("rb") as file:
            blob = file.read(size)  # a device might never end
    except OSError as error:
        raise ModelError(f"cannot read the model {name}: {error.strerror}") from error
    return Model(blob, BUILT_IN_TITLE if name in BUILT_IN else f"the model {name}")


def pack_model(
    manifest: Manifest,
    nets: Mapping[str, bytes],
    samples: Mapping[str, np.ndarray],
    seen: Iterable[bytes],
) -> bytes:
    """The bytes of a model file. Each net's output for its `samples` becomes its self-test."""
    parts = {"manifest.json": manifest.to_json("model").encode(), "seen.bin": join_seen(seen)}
    for name in manifest.nets:
        given = samples[name].astype(np.float16)
        expected = load_net(cast(Target, manifest.target), nets[name])(given)
        net, *tests = _parts_of(name, manifest.target)
        parts[net] = nets[name]
        for test, values in zip(tests, (given, expected), strict=True):
            np.save(buffer := io.BytesIO(), values)
            parts[test] = buffer.getvalue()
    return _zip(parts)


def _parts_of(net: str, target: str) -> tuple[str, str, str]:
    return f"nets/{net}.{target}", f"self-test/{net}.input.npy", f"self-test/{net}.output.npy"


def _zip(parts: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            # A ZipInfo has a fixed date, so the same export gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def join_seen(digests: Iterable[bytes]) -> bytes:
    return b"".join(sorted({digest[:SEEN_BYTES] for digest in digests}))


def split_seen(blob: bytes) -> frozenset[bytes]:
    return frozenset(blob[at : at + SEEN_BYTES] for at in range(0, len(blob), SEEN_BYTES))


def _unzip(blob: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(blob)) as archive:
        parts = archive.infolist()
        if max(len(blob), sum(part.file_size for part in parts)) > MAX_BYTES:
            raise ModelError(TOO_LARGE)
        # zipfile inflates no more than it is asked for, but unpacks bzip2 and LZMA without bound.
        if any(part.compress_type > zipfile.ZIP_DEFLATED for part in parts):
            raise ModelError("its parts must be stored or deflated")
        return {part.filename: archive.open(part).read(part.file_size) for part in parts}

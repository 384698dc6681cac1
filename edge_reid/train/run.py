"""A run: the folder that `train` writes and `export` reads."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import simplejpeg
import torch
from torch import nn

from edge_reid import images
from edge_reid.data.layouts import read_identity_folders
from edge_reid.data.reading import each_readable, stop
from edge_reid.data.samples import Sample
from edge_reid.data.simulate import PRESETS, simulate
from edge_reid.errors import DatasetError, MissingExtraError, ModelError, PhotoError, UsageError
from edge_reid.files import staged_folder
from edge_reid.model.encoder import Encoder
from edge_reid.model.file import ASSETS, join_seen, split_seen
from edge_reid.model.manifest import Manifest
from edge_reid.parallel import in_order
from edge_reid.train.nets import new_nets, torch_encoder

BUILT_IN_RUN = ASSETS / "run"
MANIFEST, WEIGHTS, SEEN, HELD_OUT = "run.json", "weights.npz", "seen.bin", "held-out"
FITTING = "fitting"
KEPT_QUALITY = 98  # calibration must see the photos' own noise, not a compressor's
# The built-in run keeps no photos: these simulated identities of each preset stand in.
SIMULATED_PRESET, SIMULATED_FIRST, SIMULATED_IDENTITIES = "built-in", 450_000, 30


@dataclass(frozen=True)
class Run:
    manifest: Manifest
    nets: Mapping[str, nn.Module]
    seen: frozenset[bytes]  # how the digests begin of the photos trained or calibrated on

    def encoder(self) -> Encoder:
        return torch_encoder(self.manifest.members, self.nets, self.manifest.fusion)


def load_run(folder: Path) -> Run:
    if not (folder / MANIFEST).is_file():
        raise ModelError(f"{folder} is not a run: `edge-reid train` makes one")
    try:
        manifest = Manifest.from_json((folder / MANIFEST).read_bytes(), "run")
        nets = new_nets(manifest.members, manifest.fusion)
        with (folder / WEIGHTS).open("rb") as file, np.load(file) as weights:
            for name, net in nets.items():
                keys = net.state_dict()
                net.load_state_dict({k: torch.from_numpy(weights[f"{name}/{k}"]) for k in keys})
        return Run(manifest, nets, split_seen((folder / SEEN).read_bytes()))
    except ModelError as error:
        raise ModelError(f"cannot use the run {folder}: {error}") from error
    except MissingExtraError:
        raise
    except Exception as error:  # zipfile, numpy and torch share no narrower base
        raise ModelError(f"the run {folder} is damaged: {' '.join(str(error).split())}") from error


@contextmanager
def held_out_photos(folder: Path, run: Run) -> Iterator[tuple[Sample, ...]]:
    """The photos on which an export of this run is calibrated and checked."""
    if run.manifest.preset == SIMULATED_PRESET:
        with simulated_photos(SIMULATED_FIRST, SIMULATED_IDENTITIES) as samples:
            yield samples
    else:
        yield kept_photos(folder, HELD_OUT)


def kept_photos(folder: Path, part: str) -> tuple[Sample, ...]:
    try:
        samples = read_identity_folders(folder / part)
    except DatasetError as error:
        raise ModelError(f"the run {folder} is damaged: {error}") from error
    try:
        list(each_readable(lambda sample: len(images.load(sample.path)), samples, "checking", stop))
    except PhotoError as error:
        raise ModelError(f"the run {folder} is damaged: {error}") from error
    if not 2 <= len({sample.identity for sample in samples}) < len(samples):
        raise ModelError(f"the run {folder} is damaged: photos are missing from {part}")
    return samples


@contextmanager
def simulated_photos(first: int, identities: int) -> Iterator[tuple[Sample, ...]]:
    """So many identities of each of the simulator's presets, in a temporary folder."""
    with TemporaryDirectory() as scratch:
        for number, preset in enumerate(PRESETS):
            simulate(preset, Path(scratch), identities, first + number * identities)
        yield read_identity_folders(Path(scratch))


def check_destination(folder: Path, force: bool) -> None:
    """Only a run is ever replaced, and only with `force`."""
    if not folder.exists():
        above = next(parent for parent in folder.resolve().parents if parent.exists())
        if not (above.is_dir() and os.access(above, os.W_OK)):
            raise UsageError(f"cannot make a folder in {above}: choose another --out")
        return
    if folder.resolve() == Path.cwd() or folder.is_mount():  # neither survives being renamed
        raise UsageError(f"a run needs a folder of its own: try --out {folder / 'run'}")
    inside = {path.name for path in folder.iterdir()} if folder.is_dir() else {"a file"}
    if inside and MANIFEST not in inside:
        raise UsageError(f"{folder} exists and is not a run: choose another --out")
    if inside and not force:
        raise UsageError(f"{folder} holds a finished run: replace it with --force, or use --out")


def save_run(
    folder: Path,
    run: Run,
    held_out: Sequence[Sample],
    force: bool,
    half: bool = False,
    fitting: Sequence[Sample] = (),
) -> None:
    """Write the run whole or not at all. Other files in a replaced run, such as exports, stay."""
    folder = folder.resolve()
    old = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.old")
    try:
        with staged_folder(folder) as draft:
            _write(draft, run, {HELD_OUT: held_out, FITTING: fitting}, half)
            check_destination(folder, force)
            if folder.exists():
                folder.rename(old)
    finally:
        if old.exists() and not folder.exists():  # interrupted between the two renames
            old.rename(folder)
    if old.exists():
        for path in old.iterdir():
            if path.name not in (MANIFEST, WEIGHTS, SEEN, HELD_OUT, FITTING):
                path.rename(folder / path.name)
        shutil.rmtree(old)


def keep_photo(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), KEPT_QUALITY, "BGR"))


def _write(folder: Path, run: Run, photos: Mapping[str, Sequence[Sample]], half: bool) -> None:
    weights = {
        f"{name}/{key}": (value.half() if half and value.ndim > 1 else value).numpy()
        for name, net in run.nets.items()
        for key, value in net.state_dict().items()
    }
    np.savez_compressed(folder / WEIGHTS, **weights)
    (folder / SEEN).write_bytes(join_seen(run.seen))
    (folder / MANIFEST).write_text(run.manifest.to_json("run"))
    for part, samples in photos.items():
        numbers: dict[str, int] = {}  # names could be anything, so folders are numbered
        loaded = in_order(lambda sample: images.load(sample.path), samples)
        for position, (sample, pixels) in enumerate(zip(samples, loaded, strict=True)):
            identity = numbers.setdefault(sample.identity, len(numbers))
            path = folder / part / f"{identity:04d}" / f"{position:05d}.jpg"
            keep_photo(path, pixels)

"""Train each member once for each fold, and keep its outputs, so that a study can resume."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch import nn

from edge_reid.data.samples import Sample
from edge_reid.evaluate.machine import machine
from edge_reid.features.photo import Photo
from edge_reid.files import staged
from edge_reid.model.members import Member
from edge_reid.study.folds import Fold
from edge_reid.train import paper, windows
from edge_reid.train.loop import apply, device, stacked
from edge_reid.train.nets import as_function, design_of, one_torch_thread
from edge_reid.train.plan import Plan
from edge_reid.train.training import features_of

# The member whose size is varied, and by its input: the usual number of outputs, and those tried.
RESIZED = "variance"
SIZES = {
    "raw": (paper.EMBEDDING, (5, 10, 25, 50, 100)),
    "contrast": (windows.BITS, (128, 256, 512, 1024, 2048)),
}
WARM_UP, TIMED = 8, 7  # photos


@dataclass(frozen=True)
class Training:
    outputs: np.ndarray  # float16[n, bits], for the fold's `encoded` photos
    seconds: float  # once the features are computed
    ms: float  # for one decoded photo's features and net, on one thread of the CPU
    device: str


def resized(member: Member) -> dict[int, str]:
    """The name of each size's training. The usual size is the member's own."""
    usual, sizes = SIZES[member.input] if member.name == RESIZED else (0, ())
    return {size: member.name if size == usual else f"{member.name}-{size}" for size in sizes}


class Trainings:
    def __init__(
        self, folder: Path, samples: Sequence[Sample], folds: Sequence[Fold], plan: Plan
    ) -> None:
        self.folder, self.samples, self.folds, self.plan = folder, samples, folds, plan
        self.labels = np.unique([sample.identity for sample in samples], return_inverse=True)[1]

    def path(self, fold: int, name: str) -> Path:
        return self.folder / f"fold-{fold + 1}" / name

    def _file(self, fold: int, name: str) -> Path:
        """A study with other --deep-steps neither uses nor replaces this training."""
        steps = self.plan.steps(name)
        return self.path(fold, f"{name}-{steps}-steps.npz" if steps else f"{name}.npz")

    def load(self, fold: int, name: str) -> Training | None:
        try:
            with self._file(fold, name).open("rb") as file, np.load(file) as kept:
                return Training(
                    kept["outputs"], float(kept["seconds"]), float(kept["ms"]), str(kept["device"])
                )
        except Exception:  # whatever is wrong with it, it can be trained again
            return None

    def get(self, fold: int, name: str) -> Training:
        found = self.load(fold, name)
        assert found is not None
        return found

    def complete(self, member: Member, say: Callable[[str], None]) -> None:
        """Train what is missing of one member. Every net starts untrained, but for InceptionV3."""

        @cache
        def features() -> np.ndarray:
            found = features_of(member, self.samples)
            # One step on a few photos, or the first fold's time would include starting torch.
            few, design = self.folds[0].fitting[:WARM_UP], design_of(member)
            design.fit(design.new(), found[few], self.labels[few], self.plan.seed, member.name, 1)
            return found

        sizes = {name: [size] for size, name in resized(member).items()} or {member.name: []}
        for at, fold in enumerate(self.folds):
            for name, size in sizes.items():
                if self.load(at, name) is not None:
                    continue
                inputs = features()
                torch.manual_seed(self.plan.seed)
                training = self._train(member, design_of(member).new(*size), inputs, fold)
                with staged(self._file(at, name)) as draft, draft.open("wb") as file:
                    np.savez(file, **asdict(training))
                say(f"Trained {name} for fold {at + 1} in {training.seconds:.1f} s.")

    def _train(self, member: Member, net: nn.Module, features: np.ndarray, fold: Fold) -> Training:
        inputs, start = stacked(features[n] for n in fold.trained), time.perf_counter()
        self.plan.fit(member, net, inputs, self.labels[fold.trained])
        seconds = time.perf_counter() - start
        encoded = stacked(features[n] for n in fold.encoded)
        outputs = apply(net.to(device()), torch.from_numpy(encoded))
        run, laps = as_function(net.cpu()), []
        with one_torch_thread():
            for number in fold.encoded[:TIMED]:
                photo, start = Photo(self.samples[number].path), time.perf_counter()
                run(member.feature(photo)[None])
                laps.append(time.perf_counter() - start)
        return Training(outputs.half().numpy(), seconds, 1000 * median(laps), device_name())


def device_name() -> str:
    return torch.cuda.get_device_name() if device().type == "cuda" else machine()

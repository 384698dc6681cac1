"""The state of a long training, kept so that the same command takes it up again."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from edge_reid.files import discard_drafts, staged
from edge_reid.train import ranks

INTERVAL = 120  # seconds: the most that a killed training loses
VERSION = 1


@dataclass(frozen=True)
class Checkpoints:
    """A folder with a file for each training, named after all that decides its course."""

    folder: Path
    say: Callable[[str], None]

    def path(self, stamp: str) -> Path:
        return self.folder / f"{stamp}-v{VERSION}.safetensors"

    def discard(self) -> None:
        for path in self.folder.glob(self.path("*").name):
            path.unlink()
        with suppress(OSError):  # it was never made, or holds other files too
            self.folder.rmdir()


class Progress:
    """How far one training has come. Making it restores the net and the optimiser."""

    def __init__(
        self, kept: Checkpoints | None, stamp: str, net: nn.Module, optimiser: torch.optim.Optimizer
    ) -> None:
        self._kept, self._stamp, self._net, self._optimiser = kept, stamp, net, optimiser
        self.step, earlier = 0, 0.0
        if state := ranks.of_first(self._read() if ranks.is_first() else {}):
            self.step, earlier = int(state["step"]), float(state["seconds"])
            net.load_state_dict({key: state[f"net/{key}"] for key in net.state_dict()})
            whole = optimiser.state_dict()
            for key, value in state.items():
                if key.startswith("optimiser/"):
                    _, number, name = key.split("/")
                    whole["state"].setdefault(int(number), {})[name] = value
            optimiser.load_state_dict(whole)
            # A fused optimiser takes its moments to lie in memory as the weights do.
            for weight, own in optimiser.state.items():
                own |= {k: torch.empty_like(weight).copy_(v) for k, v in own.items() if v.ndim}
            self._say(f"Resuming after {self.step:,} batches.")
        self._saved = time.perf_counter()
        self._start = self._saved - earlier

    @property
    def seconds(self) -> float:
        """Spent on this training, in all its sittings."""
        return time.perf_counter() - self._start

    def advance(self, steps: int, loss: torch.Tensor) -> None:
        """One more of the `steps` is done."""
        self.step += 1
        due = self.step == steps or time.perf_counter() - self._saved >= INTERVAL
        if self._kept is None or not due or not ranks.is_first():
            return
        state = {f"net/{key}": value for key, value in self._net.state_dict().items()}
        for number, values in self._optimiser.state_dict()["state"].items():
            state |= {f"optimiser/{number}/{name}": value for name, value in values.items()}
        state |= {"step": torch.tensor(self.step), "seconds": torch.tensor(self.seconds)}
        with staged(self._kept.path(self._stamp)) as draft:
            safetensors.torch.save_file({k: v.contiguous() for k, v in state.items()}, draft)
        self._saved = time.perf_counter()
        self._say(f"{self.step:,} of {steps:,} batches in {self.seconds:,.0f} s; loss {loss:.3f}.")

    def _read(self) -> dict[str, torch.Tensor]:
        if self._kept is None or not self._kept.folder.is_dir():
            return {}
        discard_drafts(path := self._kept.path(self._stamp))
        try:
            return safetensors.torch.load(path.read_bytes())
        except FileNotFoundError:
            return {}
        except safetensors.SafetensorError:
            self._say(f"{path} is damaged, so the training starts again.")
            return {}

    def _say(self, message: str) -> None:
        if self._kept is not None and ranks.is_first():
            self._kept.say(message)

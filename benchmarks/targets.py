"""One line of a benchmark's result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    figure: float
    target: float
    at_most: bool = False  # whether lower is better
    detail: str = ""  # ours beside the peer, in words

    @property
    def met(self) -> bool:
        return self.figure <= self.target if self.at_most else self.figure >= self.target

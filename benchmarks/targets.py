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

    def record(self) -> dict[str, object]:
        figures = {"figure": float(self.figure), "target": self.target, "met": bool(self.met)}
        return {"name": self.name, **figures, "detail": self.detail}

    def line(self) -> str:
        bound = f"{'at most' if self.at_most else 'at least'} {self.target:g}"
        verdict = f"{'met   ' if self.met else 'MISSED'} {self.name}: {self.figure:.4g} ({bound})"
        return f"{verdict}\n         {self.detail}" if self.detail else verdict

"""What to export, and how much accuracy it may lose."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args

from edge_reid.errors import UsageError
from edge_reid.evaluate.boards import named_board, tomllib
from edge_reid.model.file import ASSETS
from edge_reid.model.fusion import FUSIONS
from edge_reid.model.members import MEMBERS, Member, choose_members
from edge_reid.model.runtime import Precision, Target

# Below the fewest queries, one flip would be a fifth of the default budget.
RANGES = {"budget": (0, 100), "bit_agreement": (0, 1), "queries": (500, 1_000_000)}


@dataclass(frozen=True)
class Recipe:
    target: Target
    precisions: Mapping[str, Precision]  # of the members that differ from the rest
    budget: float  # in points
    bit_agreement: float
    queries: int
    members: list[str] | None = None
    heads: str | None = None  # of `cnn`, such as "1,2,9-16"
    fusion: str | None = None  # None keeps the run's
    precision: Precision | None = None  # None leaves each member its usual one
    device: str | None = None  # a board's name

    def precision_of(self, member: Member | None) -> Precision:
        """None stands for the fusion net."""
        if member is None:
            return self.precision or "int8"
        return self.precisions.get(member.name, self.precision or member.usual_precision)


def read_recipe(file: Path | None = None, **flags: Any) -> Recipe:
    """The defaults, overridden by the board, then the file, then the flags that are not None."""
    given = _parse(ASSETS / "recipe.toml") | (_parse(file) if file else {})
    given |= {key: value for key, value in flags.items() if value is not None}
    keys = [field.name for field in fields(Recipe)]
    if unknown := sorted(set(given) - set(keys)):
        raise UsageError(f"the recipe has no key {unknown[0]!r}: choose from {', '.join(keys)}")
    if "device" in given:
        board = named_board(given["device"])
        given.setdefault("target", board.target)
        if board.precision != "int8":  # the default, which spares the members that int8 wrecks
            given.setdefault("precision", board.precision)
    if "target" not in given:
        raise UsageError("say what to export for: --target onnx or --target tflite, or a --device")
    recipe = Recipe(**given)
    if not isinstance(recipe.precisions, dict) or not isinstance(recipe.members, list | None):
        raise UsageError("in a recipe, members is a list and precisions is a table")
    if not isinstance(recipe.heads, str | None):
        raise UsageError('in a recipe, heads is text, such as "1,2,9-16"')
    for names in (recipe.members, recipe.precisions):
        if names:
            choose_members(map(str, names), MEMBERS)
    _check_choice("target", recipe.target, Target)
    if recipe.fusion not in (None, *FUSIONS):
        raise UsageError(f"no fusion {recipe.fusion!r}: choose from {', '.join(FUSIONS)}")
    for precision in (given.get("precision", "int8"), *recipe.precisions.values()):
        _check_choice("precision", precision, Precision)
    for key, (low, high) in RANGES.items():
        kinds = (int,) if key == "queries" else (int, float)
        if type(given[key]) not in kinds or not low <= given[key] <= high:
            raise UsageError(f"{key} must be a number from {low} to {high}, not {given[key]!r}")
    return recipe


def _check_choice(key: str, value: object, kind: object) -> None:
    if value not in get_args(kind):
        raise UsageError(f"no {key} {value!r}: choose from {', '.join(get_args(kind))}")


def _parse(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the recipe {file}: {error.strerror}") from error
    except ValueError as error:
        raise UsageError(f"the recipe {file} is not TOML in UTF-8: {error}") from error

"""Does the exported model answer as the trained one does?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from edge_reid.data.samples import Dataset
from edge_reid.evaluate.protocol import make_trial
from edge_reid.evaluate.scoring import Scores, score
from edge_reid.export.recipe import Recipe
from edge_reid.export.retakes import Round
from edge_reid.model.encoder import Encoder
from edge_reid.model.threshold import Threshold
from edge_reid.progress import progress

# Toss-ups move a weak model's figures by half a point over 2,000 queries. So a loss above this
# share of the budget is measured on, over up to so many times the recipe's queries.
DOUBTFUL, MOST_REPEATS = 0.5, 5

RATES = ("rank1", "rank5", "rank10", "map", "minp", "identified", "false_match")
COUNTS = ("queries", "strangers")

Contender = tuple[Encoder, Threshold]


@dataclass(frozen=True)
class Comparison:
    trained: Scores
    exported: Scores

    def worst(self) -> tuple[str, float]:
        """The measure on which the export loses most, and the loss in points."""
        before, after = self.trained, self.exported
        losses = {
            "Rank-1": before.rank1 - after.rank1,
            "identified": before.identified - after.identified,
            "false match": after.false_match - before.false_match,
        }
        measure = max(losses, key=lambda name: losses[name])
        return measure, round(100 * losses[measure], 6)


def compare(
    trained: Contender, exported: Contender, rounds: Iterable[Round], recipe: Recipe
) -> Comparison:
    """In each round, both enrol the same photo of each identity and are asked about the others."""
    before: list[Scores] = []
    after: list[Scores] = []
    repeats = 1
    for photos in progress(rounds, "comparing"):
        trial = make_trial(Dataset(unsplit=photos), shots=1)
        before.append(score(*trained, trial))
        after.append(score(*exported, trial))
        if len(after) * len(trial.queries) >= repeats * recipe.queries:
            loss = Comparison(_pooled(before), _pooled(after)).worst()[1]
            if loss <= DOUBTFUL * recipe.budget or repeats == MOST_REPEATS:
                break
            repeats += 1
    return Comparison(_pooled(before), _pooled(after))


def _pooled(scores: Sequence[Scores]) -> Scores:
    """Rounds are of one size, so their rates weigh the same."""
    pooled: dict[str, Any] = {key: fmean(getattr(each, key) for each in scores) for key in RATES}
    pooled |= {key: sum(getattr(each, key) for each in scores) for key in COUNTS}
    return replace(scores[0], stranger_false_match=None, **pooled)

"""The page of `evaluate --report`: the figures, two charts, and the worst mistakes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from edge_reid.evaluate.charts import BLUE, ORANGE, RED, Axis, Chart
from edge_reid.evaluate.metrics import rank_k
from edge_reid.evaluate.page import figure, table, tag, write_page
from edge_reid.evaluate.scoring import Examination, Outcome

RANKS = range(1, 21)
BINS = 40
SHOWN = 10  # mistakes of each kind
FOOT = 0.25  # of a decade: the height of a bar of one photo
MEANINGS = {
    "rank1": "the first ranked photo shows the right object",
    "rank5": "one of the first 5 does",
    "rank10": "one of the first 10 does",
    "map": "mean average precision",
    "minp": "mean inverse negative penalty: how late the last right photo comes",
    "identified": "photos of enrolled objects that got the right name",
    "false_match": "photos that got a name not their own",
    "stranger_false_match": "photos of strangers that got a name",
    "queries": "photos of enrolled objects",
    "strangers": "photos of objects that were not enrolled",
    "gallery": "photos offered for enrolment",
    "refused": "of those, refused by its checks",
    "copies": "queries that are in the gallery too, which inflates accuracy",
}


def write_report(path: Path, examination: Examination, subject: str) -> None:
    """`subject` is a sentence that names the model and the data."""
    outcomes = examination.outcomes
    figures = [
        (label, f"{value:.2%}" if isinstance(value, float) else f"{value:,}", MEANINGS[key])
        for key, label, value in examination.scores.labelled()
    ]
    misnamed = sorted((o for o in outcomes if o.misnamed), key=lambda o: -o.score)
    missed = sorted(
        (o for o in outcomes if o.ranking is not None and not o.named),
        key=lambda o: (-o.ranking.first if o.ranking else 0, o.score),
    )
    write_page(
        path,
        "Evaluation",
        tag("p", subject),
        table(figures),
        tag("h2", "Is the right object among the first k?"),
        _rank_curve(outcomes),
        tag("h2", "Scores around the threshold"),
        tag("p", "Each query's best score. From the threshold on, it gets a name, unless tied."),
        _histogram(outcomes, examination.threshold),
        *_mistakes("Wrong names", "highest score", misnamed),
        *_mistakes("Enrolled, but answered unknown", "worst rank", missed),
    )


def _rank_curve(outcomes: Sequence[Outcome]) -> Element:
    rankings = [outcome.ranking for outcome in outcomes if outcome.ranking is not None]
    points = [(k, 100 * rank_k(rankings, k)) for k in RANKS]
    step = next(step for step in (0.2, 1, 2, 5, 10, 20) if 100 - 5 * step <= points[0][1])
    chart = Chart(
        "The rank-k curve",
        Axis("k", {k: str(k) for k in (1, *RANKS[4::5])}),
        Axis("queries", {100 - n * step: f"{100 - n * step:g}%" for n in range(6)}),
    )
    chart.curve(points, BLUE)
    return chart.svg


def _histogram(outcomes: Sequence[Outcome], threshold: float) -> Element:
    """On a logarithmic scale, since the few photos near the threshold are those that matter."""
    groups = {
        ("enrolled, right one first", BLUE): [o for o in outcomes if o.ranking and o.leads],
        ("enrolled, another first", ORANGE): [o for o in outcomes if o.ranking and not o.leads],
        ("stranger", RED): [o for o in outcomes if o.ranking is None],
    }
    counts = [Counter(min(int(o.score * BINS), BINS - 1) for o in each) for each in groups.values()]
    decades = len(str(max(count for each in counts for count in each.values())))
    chart = Chart(
        "Scores of enrolled objects and of strangers",
        Axis("best score", {n / 10: f"{n / 10:g}" for n in range(11)}),
        Axis("photos", {-FOOT: "", **{n: f"{10**n:,}" for n in range(decades + 1)}}),
    )
    width = 1 / BINS / len(groups)
    for place, ((label, colour), bins) in enumerate(zip(groups, counts, strict=True)):
        chart.legend(label, colour)
        for at, count in bins.items():
            start = at / BINS + place * width
            tip = f"{label}: {count:,} from {at / BINS:g} to {(at + 1) / BINS:g}"
            chart.bar(start, start + width, math.log10(count), colour, tip)
    chart.divide(threshold, f"threshold {threshold:.2f}")
    return chart.svg


def _mistakes(title: str, order: str, outcomes: Sequence[Outcome]) -> Iterator[Element]:
    yield tag("h2", f"{title}: {len(outcomes):,}")
    if len(outcomes) > SHOWN:
        yield tag("p", f"These are the {SHOWN} with the {order}.")
    for outcome in outcomes[:SHOWN]:
        role = "Query" if outcome.ranking else "Stranger"
        figures = [figure(outcome.query, f"{role}: {outcome.query.identity}")]
        if outcome.best is not None:
            caption = f"Score {outcome.score:.2f}: {outcome.best.identity}"
            figures.append(figure(outcome.best, caption, "right" if outcome.leads else "wrong"))
        if outcome.ranking and outcome.own is not None and not outcome.leads:
            place = "Refused at enrolment" if outcome.refused else f"Rank {outcome.ranking.first:,}"
            figures.append(figure(outcome.own, f"{place}: {outcome.own.identity}", "right"))
        yield tag("div", *figures, class_="row")

"""A study's results as one page, in the order of the paper's tables and figures."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import cycle
from pathlib import Path
from xml.etree.ElementTree import Element

from edge_reid.data.samples import Sample
from edge_reid.evaluate.charts import BLUE, COLOURS, ORANGE, Chart, bars, log_axis, plain_axis
from edge_reid.evaluate.page import figure, grid, tag, write_page
from edge_reid.model.fusion import CONCAT
from edge_reid.study.analyses import BASELINE, RANKS
from edge_reid.study.findings import findings
from edge_reid.study.folder import Figures
from edge_reid.study.trainings import RESIZED

SPACES = {"hamming": "Hamming", "euclidean": "Euclidean"}
TABLED = (1, 6, 10)
NOVELTY = {
    "identified": "identified",
    "false_match": "false match",
    "stranger_false_match": "strangers named",
    "auroc": "AUROC",
}


def spread(figure: Figures, decimals: int = 3) -> str:
    mean = f"{figure['mean']:.{decimals}f}"
    return f"{mean} ± {figure['std']:.{decimals}f}" if len(figure["folds"]) > 1 else mean


def write_report(path: Path, results: Figures, source: str) -> None:
    steps = results["deep_steps"]
    subject = (
        f"The {results['preset']} recipe on {source}: {results['identities']:,} identities in "
        f"{results['photos']:,} photos, {results['tested_folds']} of {results['folds']} folds, "
        f"seed {results['seed']}. "
        f"Trained on {' and '.join(results['devices'])}. "
        + (f"The image and inception members got at most {steps} batches. " if steps else "")
        + "Figures are the mean ± the standard deviation over the folds, numbered as in the paper."
    )
    parts = [tag("p", subject)]
    if copies := results["copies"]:
        warning = f"{len(copies)} queries are copies of a gallery photo, which inflates accuracy."
        parts.append(tag("p", tag("strong", warning), f" One is {copies[0]}."))
    parts += [*_tables(results), *_members(results)]
    if results["fusions"]:
        parts += _fusions(results)
    parts += _example(results["example"])
    if results["fusions"]:
        parts += _growth(results)
    parts += _sizes(results["sizes"])
    if results["fusions"]:
        parts += _overlap(results)
    write_page(path, "Heterogeneous ensembles", *parts)


def section(title: str, explanation: str, *parts: Element) -> Iterator[Element]:
    yield from (tag("h2", title), tag("p", explanation), *parts)


def _both(draw: Callable[[str], Element]) -> Element:
    halves = (tag("div", tag("h3", title), draw(space)) for space, title in SPACES.items())
    return tag("div", *halves, class_="halves")


def _tables(results: Figures) -> Iterator[Element]:
    if found := [
        (f.claim, "holds" if f.holds else "does not hold", f.evidence) for f in findings(results)
    ]:
        yield tag("h2", "The paper's findings")
        yield tag(
            "ul",
            *(
                tag("li", f"{a}: ", tag("strong", b), f". {c[0].upper()}{c[1:]}.")
                for a, b, c in found
            ),
        )
    rows = results["members"] | results["fusions"]
    heads = [f"{title} Rank\N{NON-BREAKING HYPHEN}{k}" for title in SPACES.values() for k in TABLED]
    accuracy = [
        (
            name,
            *(spread(row[s][f"rank{k}"]) for s in SPACES for k in TABLED),
            spread(row["seconds"], 1),
        )
        for name, row in rows.items()
    ]
    yield from section(
        "Tables 1, 3 and 5: members and fusions",
        f"A fusion joins every member but {BASELINE}, and its time includes theirs.",
        grid(("", *heads, "seconds to train"), accuracy),
    )
    novelty = [(n, *(spread(row["novelty"][key]) for key in NOVELTY)) for n, row in rows.items()]
    yield from section(
        "Rejecting unknown objects",
        "Half of the held-out fold sets the threshold, and the other half asks as strangers. AUROC "
        "is the chance that an enrolled object's best score is above a stranger's.",
        grid(("", *NOVELTY.values()), novelty),
    )


def _members(results: Figures) -> Iterator[Element]:
    def curves(space: str) -> Element:
        across = plain_axis("k", RANKS[0], RANKS[-1], step=1)
        chart = Chart("Rank-k of each member", across, plain_axis("Rank-k", 0, 1), half=True)
        for (name, row), colour in zip(results["members"].items(), cycle(COLOURS)):
            ranks = {k: row[space][f"rank{k}"] for k in RANKS}
            chart.band([(k, min(r["folds"]), max(r["folds"])) for k, r in ranks.items()], colour)
            chart.curve([(k, rank["mean"]) for k, rank in ranks.items()], colour)
            chart.legend(name, colour)
        return chart.svg

    yield from section(
        "Figure 2: rank-k curves", "A band runs from the worst fold to the best.", _both(curves)
    )


def _fusions(results: Figures) -> Iterator[Element]:
    joined = {name: row for name, row in results["members"].items() if name != BASELINE}
    best = max(joined, key=lambda name: joined[name]["hamming"]["rank1"]["mean"])
    rows = results["fusions"] | {best: joined[best]}

    def compared(space: str) -> Element:
        series = {
            f"Rank-{k}": [_bar(row[space][f"rank{k}"]) for row in rows.values()] for k in TABLED
        }
        return bars("accuracy", list(rows), series, half=True)

    yield from section("Figure 3: fusions", f"Beside the best member, {best}.", _both(compared))
    if results["tested_folds"] < 2:
        return
    rows = results["members"] | results["fusions"]
    relative = {
        title: [
            (r["std"] / (r["mean"] or 1), 0.0)
            for r in (row[space]["rank10"] for row in rows.values())
        ]
        for space, title in SPACES.items()
    }
    yield from section(
        "Figure 4: relative uncertainty",
        "The standard deviation of Rank-10, divided by its mean.",
        bars("relative uncertainty", list(rows), relative),
    )


def _bar(figure: Figures) -> tuple[float, float]:
    return figure["mean"], figure["std"]


def _example(example: Figures) -> Iterator[Element]:
    query, rows = _sample(example["query"]), []
    for name, matches in example["matches"].items():
        figures = [figure(query, f"{name}, for {query.identity}")]
        for place, match in enumerate(map(_sample, matches), 1):
            verdict = "right" if match.identity == query.identity else "wrong"
            figures.append(figure(match, f"{place}. {match.identity}, {verdict}", verdict))
        rows.append(tag("div", *figures, class_="row"))
    yield from section(
        "Figure 5: ranked matches", "Each member's nearest photos for the first query.", *rows
    )


def _sample(photo: Mapping[str, str]) -> Sample:
    return Sample(Path(photo["image"]), photo["identity"])


def _growth(results: Figures) -> Iterator[Element]:
    partial = results["partial"]
    added = [name.split("+")[-1] for name in partial]
    costs = {"seconds": "seconds to train", "ms": "ms a photo, on one thread"}
    labels = [added[0], *(f"+{name}" for name in added[1:])]
    charts = [
        _rank1_along(title, [row[key]["mean"] for row in partial.values()], partial, labels)
        for key, title in costs.items()
    ]
    yield from section(
        "Figure 6: time against accuracy",
        "Members are joined one by one, the quickest to train first.",
        tag("div", *charts, class_="halves"),
    )
    yield from section(
        "Figure 7 and Table 4: pair gains",
        "Points of Rank-1 that two members gain over the better of them.",
        _both(lambda space: _matrix(results, space, "gain")),
    )


def _overlap(results: Figures) -> Iterator[Element]:
    rows = {"none": results["fusions"][CONCAT]} | results["left_out"]
    series = {
        t: [_bar(row[space]["rank1"]) for row in rows.values()] for space, t in SPACES.items()
    }
    yield from section(
        "Figure 9: leave one out",
        "The concatenation without each member.",
        bars("Rank-1", list(rows), series),
    )
    yield from section(
        "Figure 10 and Table 2: triplet correlation",
        "In percent: 100 if two members always agree on which of two photos is nearer to a third, "
        "and 0 if they agree by chance.",
        _both(lambda space: _matrix(results, space, "correlation")),
    )


def _matrix(results: Figures, space: str, key: str) -> Element:
    names, pairs = list(results["left_out"]), {}
    for pair, row in results["pairs"].items():
        pairs[frozenset(pair.split("+"))] = 100 * row[space][key]["mean"]
    largest = max(map(abs, pairs.values())) or 1

    def cell(value: float | None) -> Element | str:
        if value is None:
            return ""
        shade = f"{BLUE if value > 0 else ORANGE}{round(128 * abs(value) / largest):02x}"
        return tag("div", f"{value:.1f}", style=f"background: {shade}; padding: .3rem")

    return grid(
        ("", *names), [(a, *(cell(pairs.get(frozenset((a, b)))) for b in names)) for a in names]
    )


def _sizes(sizes: Figures) -> Iterator[Element]:
    if sizes:
        chart = _rank1_along("outputs", list(map(float, sizes)), sizes, list(sizes), half=False)
        yield from section("Figure 8: representation size", f"Of the {RESIZED} member.", chart)


def _rank1_along(
    title: str, places: list[float], rows: Figures, labels: list[str], half: bool = True
) -> Element:
    chart = Chart(
        f"Rank-1 against {title}", log_axis(title, places), plain_axis("Rank-1", 0, 1), half
    )
    xs = list(map(math.log10, places))
    for (space, name), colour in zip(SPACES.items(), COLOURS, strict=False):
        ranks = [(x, *_bar(row[space]["rank1"])) for x, row in zip(xs, rows.values(), strict=True)]
        chart.band([(x, max(mean - std, 0), min(mean + std, 1)) for x, mean, std in ranks], colour)
        chart.curve([(x, mean) for x, mean, _ in ranks], colour)
        chart.legend(name, colour)
    chart.label(
        [
            (x, row["hamming"]["rank1"]["mean"], text)
            for x, row, text in zip(xs, rows.values(), labels, strict=True)
        ]
    )
    return chart.svg

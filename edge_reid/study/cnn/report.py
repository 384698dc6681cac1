"""The page of a study of `cnn`, with the paper's tables and figures."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from edge_reid.evaluate.charts import COLOURS, Chart, bars, plain_axis
from edge_reid.evaluate.page import grid, tag, write_page
from edge_reid.study.cnn.design import BASELINE, COPIES, ENSEMBLE, ERASING, MAIN, RESNET, SIZES
from edge_reid.study.cnn.ranking import RANKS
from edge_reid.study.folder import Figures
from edge_reid.study.report import SPACES, section

MEASURES = {"rank1": "Rank-1", "map": "mAP"}
SCORES = [f"{space} {measure}" for space in SPACES.values() for measure in MEASURES.values()]
HEADINGS = ("", *SCORES, "GFLOPs", "minutes to train")

Curves = Mapping[str, Sequence[tuple[float, float]]]


def write_report(path: Path, results: Figures, source: str) -> None:
    own, steps = results[MAIN][ENSEMBLE], results["deep_steps"]
    subject = (
        f"The {results['preset']} recipe on {source}: {own['net']} at {own['size']} for "
        f"{own['epochs']} epochs{f', stopped after {steps:,} batches' if steps else ''}, seed "
        f"{results['seed']}. Trained on {results['photos']:,} photos of {results['identities']:,} "
        f"identities, on {own['device']}; {results['queries']:,} queries in a gallery of "
        f"{results['gallery']:,}. Figures are percentages, numbered as in the paper. As there, a "
        "FLOP is a multiplication with its addition."
    )
    parts = [tag("p", subject)]
    if copies := results["copied"]:
        parts.append(
            tag("p", tag("strong", f"{len(copies)} queries are copies of a gallery photo."))
        )
    parts += section(
        "Table 4, and this method's rows of Tables 2 and 3",
        "The baseline is the IDE model: the same backbone, pooled, with one classifier.",
        grid(HEADINGS, main_rows(results)),
    )
    parts += _heads(own["heads"])
    if COPIES in results:
        parts += _copies(results[COPIES])
    if SIZES in results:
        parts += _sizes(results[SIZES])
    if RESNET in results:
        rows = [_row(name, figures) for name, figures in results[RESNET].items()]
        table = grid(HEADINGS, rows)
        parts += section("Table 5: ResNet-50", "Its heads read the last three bottlenecks.", table)
    write_page(path, "CNN ensembles", *parts)


def main_rows(results: Figures) -> Iterator[tuple[str, ...]]:
    for part, suffix in ((ERASING, ", no erasing"), (MAIN, "")):
        if nets := results.get(part):
            yield _row(BASELINE + suffix, nets[BASELINE])
            yield (f"average head{suffix}", *_scores(nets[ENSEMBLE]["average_head"]), "", "")
            yield _row(ENSEMBLE + suffix, nets[ENSEMBLE])


def _scores(figures: Figures) -> Iterator[str]:
    return (f"{100 * figures[space][key]:.2f}" for space in SPACES for key in MEASURES)


def _row(name: str, net: Figures) -> tuple[str, ...]:
    return name, *_scores(net), f"{net['macs'] / 1e9:.3f}", f"{net['seconds'] / 60:.1f}"


def _chart(across: str, up: str, curves: Curves) -> Element:
    places, heights = zip(*(point for curve in curves.values() for point in curve), strict=True)
    axes = (
        plain_axis(across, 0, max(places)),
        plain_axis(up, 100 * min(heights), 100 * max(heights)),
    )
    chart = Chart(f"{up} against {across}", *axes, half=True)
    for (name, curve), colour in zip(curves.items(), COLOURS, strict=False):
        chart.curve([(x, 100 * y) for x, y in curve], colour)
        chart.legend(name, colour)
    return chart.svg


def _heads(heads: Figures) -> Iterator[Element]:
    def chart(key: str) -> Element:
        curves = {
            f"{title}, {kind}": [(n, each[space][key]) for n, each in enumerate(heads[kind], 1)]
            for space, title in SPACES.items()
            for kind in heads
        }
        return _chart("head", MEASURES[key], curves)

    yield from section(
        "Figure 3: each head, and the heads up to it",
        "Heads are numbered from the shallowest.",
        tag("div", *map(chart, MEASURES), class_="halves"),
    )


def _copies(copies: Figures) -> Iterator[Element]:
    def ranks(figures: Figures) -> list[tuple[float, float]]:
        return [(k, figures["euclidean"][f"rank{k}"]) for k in RANKS]

    def growth(name: str, key: str) -> list[tuple[float, float]]:
        each, joined = copies[name]["macs"] / 1e9, copies[name]["joined"]
        return [(n * each, figures["euclidean"][key]) for n, figures in enumerate(joined, 1)]

    baselines = copies[BASELINE]["joined"]
    curves = {
        "one baseline": ranks(baselines[0]),
        f"{len(baselines)} baselines": ranks(baselines[-1]),
        ENSEMBLE: ranks(copies[ENSEMBLE]["joined"][0]),
    }
    costs = {"baselines": growth(BASELINE, "rank1"), ENSEMBLE: growth(ENSEMBLE, "rank1")[:1]}
    yield from section(
        "Figure 4: against a conventional ensemble",
        "Baselines are trained apart, and their outputs joined. Distances are Euclidean.",
        tag(
            "div", _chart("k", "Rank-k", curves), _chart("GFLOPs", "Rank-1", costs), class_="halves"
        ),
    )
    both = (
        _chart("GFLOPs", title, {f"{name}s": growth(name, key) for name in copies})
        for key, title in MEASURES.items()
    )
    yield from section(
        "Figure 6: an ensemble of ensembles",
        "Each point adds one net.",
        tag("div", *both, class_="halves"),
    )


def _sizes(sizes: Figures) -> Iterator[Element]:
    series = {
        title: [(net["hamming"][key], 0.0) for net in sizes.values()]
        for key, title in MEASURES.items()
    }
    yield from section(
        "Figure 5: the number and size of the heads",
        "Heads × bits, in Hamming space.",
        bars("accuracy", list(sizes), series),
        grid(HEADINGS, [_row(*each) for each in sizes.items()]),
    )

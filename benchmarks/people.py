"""The `cnn` member on Market-1501. Its three trainings take about three hours without a GPU."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import torch

from benchmarks.sources import Sources, command
from benchmarks.targets import Target
from benchmarks.timing import best_seconds
from edge_reid.data.layouts import Dataset, read_dataset
from edge_reid.evaluate.protocol import Masks, Trial, make_trial
from edge_reid.evaluate.scratch import code_matcher
from edge_reid.features.photo import Photo
from edge_reid.files import staged
from edge_reid.model.codes import pack_signs
from edge_reid.model.file import load_model
from edge_reid.model.heads import cost
from edge_reid.model.members import CNN
from edge_reid.parallel import in_order
from edge_reid.progress import progress
from edge_reid.search.sieve import Sieve
from edge_reid.study.cnn.ranking import ranked
from edge_reid.train.cnn.batches import Batches
from edge_reid.train.cnn.recipes import RECIPES
from edge_reid.train.loop import apply, device
from edge_reid.train.run import Run, load_run
from edge_reid.train.training import features_of

NETS = {"ensemble": (), "baseline": ("--net", "densenet-ide"), "edge": ("--preset", "edge")}
PADDED, TOP, TIMED = 100_000, 10, 200
CAMERAS_OWN = 100  # more rows than the camera rule ignores for any query


def run(sources: Sources) -> Iterator[Target]:
    if sources.market is None:
        return
    dataset, folder = read_dataset(sources.market), sources.galleries / "people"
    trial, runs, scores, outputs = make_trial(dataset), {}, {}, {}
    for name, options in NETS.items():
        if not (folder / name).exists():
            command("train", sources.market, "--out", folder / name, *options)
        runs[name] = load_run(folder / name)
        outputs[name] = tested(runs[name], trial, folder / name)
        scores[name] = ranked([outputs[name]], trial)["joined"][0]

    ours, baseline = scores["ensemble"], scores["baseline"]["euclidean"]
    for key, title, target in (("rank1", "Rank-1", 0.85), ("map", "mAP", 0.65)):
        hamming, euclidean = ours["hamming"][key], ours["euclidean"][key]
        yield Target(f"{title} in Hamming space", hamming, target)
        detail = f"the baseline has {baseline[key]:.4f}"
        yield Target(f"{title} above the IDE baseline", hamming - baseline[key], 0, detail=detail)
        yield Target(f"{title} lost against Euclidean", euclidean - hamming, 0.005, True)
    for name in ("ensemble", "edge"):
        yield naming(name, runs[name], trial, pack_signs(outputs[name]))
    macs = {name: cost(each.manifest.members[0].heads)[0] for name, each in runs.items()}
    yield Target("FLOPs against the baseline", macs["ensemble"] / macs["baseline"], 1.02, True)

    for name in ("ensemble", "edge"):
        for target in ("onnx", "tflite"):
            yield from exported(sources.market, folder / name, target, scores[name]["hamming"])
    yield from edge(folder, trial, scores)
    pad = partial(padding, folder / "ensemble" / "onnx.reid", dataset, PADDED - len(trial.gallery))
    padded = kept(folder / "ensemble" / "padding.npy", pad)
    yield from search(trial, pack_signs(outputs["ensemble"]), padded)


def kept(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Each takes many minutes without a GPU, so it is kept beside its run."""
    if not path.exists():
        with staged(path) as draft, draft.open("wb") as file:
            np.save(file, compute())
    return np.load(path)


def tested(run: Run, trial: Trial, folder: Path) -> np.ndarray:
    member, samples = run.manifest.members[0], trial.queries + trial.gallery
    return kept(folder / "outputs.npy", lambda: outputs_of(run, features_of(member, samples)))


def naming(name: str, run: Run, trial: Trial, codes: np.ndarray) -> Target:
    """Each query asks again as a stranger. The threshold's constants saw only even identities."""
    queries, gallery = np.split(codes, [len(trial.queries)])
    owners = np.array([int(sample.identity) for sample in trial.gallery])
    matcher = code_matcher(run.encoder(), gallery, owners, run.manifest.threshold)
    masks, odd, answers = Masks(trial.gallery), owners % 2 == 1, []
    for sample, query in zip(trial.queries, queries, strict=True):
        if (identity := int(sample.identity)) % 2:
            own, ignored = masks.of(sample)
            known, stranger = (
                matcher.match_code(query, among=odd & ~hidden).owner for hidden in (ignored, own)
            )
            answers.append((known == identity, known not in (identity, None), stranger is not None))
    right, wrong, fooled = np.sum(answers, axis=0)
    detail = f"of {len(answers):,} queries, {right} named, {wrong} misnamed, {fooled} as strangers"
    return Target(f"{name}, false match", max(wrong, fooled) / len(answers), 0.001, True, detail)


def padding(path: Path, dataset: Dataset, count: int) -> np.ndarray:
    """The codes of augmented training photos, by an export, which is faster than torch."""
    encoder = load_model(path).encoder
    photos = features_of(encoder.members[0], dataset.train)
    batches = Batches(photos, np.zeros(len(photos), int), replace(RECIPES["default"], batch=8), 0)
    steps = range(-(-count // batches.size))
    codes = in_order(lambda step: pack_signs(encoder.nets[CNN](batches.at(step)[0])), steps)
    return np.vstack(list(progress(codes, "padding", len(steps))))[:count]


def outputs_of(run: Run, photos: np.ndarray) -> np.ndarray:
    net = run.nets[CNN].to(device())
    return apply(lambda rows: net(rows).half(), torch.from_numpy(photos)).numpy()


def exported(market: Path, run: Path, target: str, trained: dict[str, float]) -> Iterator[Target]:
    if not (model := run / f"{target}.reid").exists():
        command("export", run, "--target", target, "--out", model)
    if not (figures := model.with_suffix(".json")).exists():
        figures.write_text(command("evaluate", market, "--model", model, "--json"))
    found = json.loads(figures.read_text())
    loss = max(trained[key] - found[key] for key in ("rank1", "map"))
    detail = ", ".join(f"{key} {found[key]:.4f}" for key in ("rank1", "map"))
    yield Target(f"{run.name} loses in int8 {target}", loss, 0.01, True, detail)


def edge(folder: Path, trial: Trial, scores: dict[str, dict]) -> Iterator[Target]:
    def encode(encoder) -> None:
        encoder.encode(Photo(trial.queries[0].path))

    for target in ("onnx", "tflite"):
        models = (load_model(folder / name / f"{target}.reid") for name in ("ensemble", "edge"))
        large, small = best_seconds(*(partial(encode, model.encoder) for model in models), budget=2)
        detail = f"{1000 * small:.2f} against {1000 * large:.2f} ms a photo"
        yield Target(
            f"edge against DenseNet, {target}, times faster", large / small, 3, False, detail
        )
    large, small = (scores[name]["hamming"] for name in ("ensemble", "edge"))
    detail = f"{small['rank1']:.4f} and mAP {small['map']:.4f}; OSNet x0.25 has 0.912 and 0.750"
    yield Target(
        "edge's Rank-1 below DenseNet's", large["rank1"] - small["rank1"], 0.03, True, detail
    )


def search(trial: Trial, codes: np.ndarray, padded: np.ndarray) -> Iterator[Target]:
    queries, enrolled = np.split(codes, [len(trial.queries)])
    gallery = np.concatenate([enrolled, padded])
    faiss.omp_set_num_threads(1)
    sieve, peer = Sieve(gallery.shape[1]), faiss.IndexBinaryFlat(64 * gallery.shape[1])
    sieve.append(gallery)
    peer.add(gallery.view(np.uint8))
    finders = (sieve.nearest, lambda query, k: peer.search(query.view(np.uint8), k))
    asked = queries[:: len(queries) // TIMED, None]
    ours, theirs = best_seconds(
        *(lambda find=find: [find(query, TOP) for query in asked] for find in finders)
    )
    detail = f"{1000 * ours / len(asked):.2f} against {1000 * theirs / len(asked):.1f} ms"
    name = f"one query in {PADDED:,} codes of {peer.d:,} bits, times faiss"
    yield Target(name, theirs / ours, 10, detail=detail)

    masks, recalled, hits = Masks(trial.gallery), [], []
    for sample, query in zip(trial.queries, queries[:, None], strict=True):
        own, ignored = (np.pad(mask, (0, len(padded))) for mask in masks.of(sample))
        (exact,), (rows,) = finders[1](query, CAMERAS_OWN)
        recalled.append(np.mean(sieve.nearest(query, TOP)[0][0] <= exact[TOP - 1]))
        # The camera rule is applied as `match` applies a mask: by asking for more if need be.
        found = next(
            met for k in (TOP, CAMERAS_OWN)
            if len(met := [row for row in sieve.nearest(query, k)[1][0] if not ignored[row]])
        )  # fmt: skip
        hits.append((own[found[0]], own[rows[~ignored[rows]][0]]))
    sifted, whole = np.mean(hits, axis=0)
    yield Target("Rank-1 lost by the shortlist", whole - sifted, 0.002, True, f"of {whole:.4f}")
    yield Target("recall at 10 lost by the shortlist", 1 - np.mean(recalled), 0.002, True)

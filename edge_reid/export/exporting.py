"""From a run to a model file: convert, run in the real runtime, recalibrate, compare, write."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from edge_reid import images
from edge_reid.data.samples import Dataset, Sample
from edge_reid.data.scenes import random_pose
from edge_reid.errors import ExportError
from edge_reid.evaluate.calibration import calibrate, scarcity_note
from edge_reid.evaluate.protocol import make_trial
from edge_reid.evaluate.scoring import Scores, score
from edge_reid.export.convert import convert
from edge_reid.export.recipe import Recipe
from edge_reid.export.samples import net_inputs, self_test_rows
from edge_reid.features.photo import Photo
from edge_reid.files import staged
from edge_reid.model.encoder import Encoder
from edge_reid.model.file import Model, pack_model
from edge_reid.model.members import JUDGE, LOCAL, choose_members
from edge_reid.model.runtime import load_net
from edge_reid.model.threshold import Threshold
from edge_reid.train.nets import one_torch_thread, torch_encoder
from edge_reid.train.run import held_out_photos, load_run

LOCAL_BATCH = 16  # a TFLite net's fixed batch; every look asks for a multiple of it
AUGMENTED_REACH = 0.08  # of the pose envelope: enough to change every bit that is a toss-up


@dataclass(frozen=True)
class Exported:
    model: Model
    agreement: Mapping[str, float]  # by net: the share of bits equal to the trained net's
    trained: Scores
    exported: Scores
    note: str | None


def export(folder: Path, recipe: Recipe, out: Path) -> Exported:
    """Write `out`, or raise ExportError and write nothing."""
    run = load_run(folder)
    offered = [member.name for member in run.manifest.members]
    names = choose_members(offered if recipe.members is None else recipe.members, offered)
    trained = torch_encoder(run.manifest.members, run.nets).subset(names)
    with held_out_photos(folder, run) as samples, one_torch_thread():
        inputs, blobs = net_inputs(trained, samples), {}
        for member in trained.members:
            for net in member.nets:
                blobs[net] = convert(
                    run.nets[net],
                    np.array_split(inputs[net], 2)[0],
                    recipe.target,
                    recipe.precision_of(member.name),
                    batch=LOCAL_BATCH if net == LOCAL else 1,
                    signs=net not in (LOCAL, JUDGE),  # the search reads their magnitudes too
                )
        nets = {net: load_net(recipe.target, blob) for net, blob in blobs.items()}
        exported = Encoder(trained.members, nets)
        agreement = _check_bits(trained, exported, inputs, recipe)
        threshold = calibrate(exported, samples)
        before = _score(trained, calibrate(trained, samples), samples, recipe.queries)
        after = _score(exported, threshold, samples, recipe.queries)
    _check_budget(before, after, agreement, recipe)

    precision = "+".join(sorted({recipe.precision_of(name) for name in names}))
    manifest = replace(
        run.manifest,
        members=trained.members, threshold=threshold, target=recipe.target, precision=precision,
    )  # fmt: skip
    tests = {net: self_test_rows(net, rows) for net, rows in inputs.items()}
    model = Model(pack_model(manifest, blobs, tests, run.seen), str(out))
    with staged(out) as draft:
        draft.write_bytes(model.blob)
    return Exported(model, agreement, before, after, scarcity_note(samples))


def _check_bits(
    trained: Encoder, exported: Encoder, inputs: Mapping[str, np.ndarray], recipe: Recipe
) -> dict[str, float]:
    """Each net on its own, so that a strong member cannot hide a wrecked one."""
    agreement = {}
    for net, rows in inputs.items():
        unseen = np.array_split(rows, 2)[1]
        before, after = (encoder.nets[net](unseen) for encoder in (trained, exported))
        agreement[net] = float(np.mean(((before > 0) == (after > 0)) & np.isfinite(after)))
        if agreement[net] < recipe.bit_agreement:
            raise ExportError(
                f"nothing was written: only {agreement[net]:.1%} of the {net} net's bits equal the "
                f"trained net's, and the recipe asks for {recipe.bit_agreement:.1%}. "
                + _advice(net, recipe)
            )
    return agreement


def _score(encoder: Encoder, threshold: Threshold, samples: Sequence[Sample], queries: int) -> Scores:
    """The same queries for every encoder: the held-out photos, then seeded variants of them."""
    trial = make_trial(Dataset(unsplit=tuple(samples)), shots=1)
    originals = len(trial.queries)

    def camera(position: int, sample: Sample) -> Photo:
        pixels = images.load(sample.path)
        if position >= originals:
            rng, size = np.random.default_rng(position), pixels.shape[1::-1]
            pose = random_pose(rng, *size, AUGMENTED_REACH)
            pixels = cv2.warpPerspective(pixels, pose, size, borderMode=cv2.BORDER_REFLECT)
            pixels = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.8, 1.1))
        return Photo(pixels)

    repeated = trial.queries * math.ceil(queries / originals)
    return score(encoder, threshold, replace(trial, queries=repeated), camera=camera)


def _check_budget(before: Scores, after: Scores, agreement: Mapping[str, float], recipe: Recipe) -> None:
    losses = {
        "Rank-1": before.rank1 - after.rank1,
        "identified": before.identified - after.identified,
        "false match": after.false_match - before.false_match,
    }
    for measure, loss in losses.items():
        if round(100 * loss, 6) > recipe.budget:
            raise ExportError(
                f"nothing was written: {measure} is {100 * loss:.2f} points worse than the trained "
                f"model's over {after.queries} queries, and the budget is {recipe.budget:g}. "
                + _advice(min(agreement, key=lambda net: agreement[net]), recipe)
            )


def _advice(weakest: str, recipe: Recipe) -> str:
    member = LOCAL if weakest == JUDGE else weakest
    finer = "fp16" if recipe.precision_of(member) == "int8" else "fp32"
    return (
        f"Try --precision {finer}, or {finer} for {member} alone under [precisions] in a recipe, "
        f"or leave {member} out with --members, or allow more in a recipe."
    )

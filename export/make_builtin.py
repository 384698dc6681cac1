"""Train the built-in surfaces model on simulated data alone, and export it for both runtimes.

    python export/make_builtin.py

It takes about 45 minutes on two cores, and 8 GB of memory.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from edge_reid.data import simulate
from edge_reid.data.scenes import SCENES_PER_TEXTURE, scenes
from edge_reid.export.exporting import export
from edge_reid.export.recipe import read_recipe
from edge_reid.features import pairs
from edge_reid.features.photo import Photo
from edge_reid.model.file import ASSETS
from edge_reid.model.members import JUDGE, LOCAL, Member
from edge_reid.parallel import in_order
from edge_reid.progress import progress
from edge_reid.train import judge, patches, run, training, windows
from edge_reid.train.nets import new_nets, one_torch_thread
from edge_reid.train.plan import make_plan

TEXTURES = 7000
PAIRS_PER_SCENE = 70
PATCH_IDENTITIES = {"gate": 1500, "zinc": 2000}
PATCH_STEPS, PATCH_RATE, JUDGE_STEPS = 34_000, 4e-3, 18_000
# Identities for the global members. They cannot follow the crops of `gate`, and help most on zinc.
GLOBAL_IDENTITIES, GLOBAL_VIEWS, GLOBAL_STEPS = {"lab": 200, "zinc": 800}, 4, 600


def preset_patches(share: float) -> np.ndarray:
    """Pairs from the simulator's presets, where a batch holds many patches of one brand."""

    def render(which: tuple[str, int]) -> np.ndarray:
        layers, rng = simulate.surface(*which), np.random.default_rng(which[1])
        greys = [Photo(simulate.photograph(*which, view, layers)).grey for view in range(3)]
        warps = [simulate.viewpoint(*which, view)[2] for view in range(3)]
        return np.concatenate(
            [
                patches.patch_pairs(
                    greys[a], greys[b], warps[b] @ np.linalg.inv(warps[a]), rng, PAIRS_PER_SCENE
                )
                for a, b in ((0, 1), (1, 2), (2, 0))
            ]
        )

    return np.concatenate(list(in_order(render, objects(PATCH_IDENTITIES, share))))


def objects(identities: dict[str, int], share: float) -> list[tuple[str, int]]:
    return [(preset, n) for preset, count in identities.items() for n in range(int(count * share))]


def simulate_local(textures: int) -> tuple[np.ndarray, np.ndarray]:
    """The training data of the patch net and of the judge."""
    aligned = np.empty((textures * SCENES_PER_TEXTURE, 3, pairs.HEIGHT, pairs.WIDTH), np.int8)

    def render(seed: int) -> list[np.ndarray]:
        rng, found = np.random.default_rng(seed), []
        for number, scene in enumerate(scenes(seed), seed * SCENES_PER_TEXTURE):
            aligned[number] = judge.aligned_scene(scene, rng)
            if scene.textured:
                query, same = scene.query, scene.same
                pose = np.linalg.inv(same.pose) @ query.pose
                found.append(patches.patch_pairs(query.grey, same.grey, pose, rng, PAIRS_PER_SCENE))
        return found

    rendered = progress(in_order(render, range(textures)), "scenes", textures)
    return np.concatenate([found for texture in rendered for found in texture]), aligned


def train_global(members: list[Member], nets: dict[str, nn.Module], share: float) -> None:
    def views(which: tuple[str, int]) -> list[list[np.ndarray]]:
        layers = simulate.surface(*which)
        photos = (Photo(simulate.photograph(*which, view, layers)) for view in range(GLOBAL_VIEWS))
        return [[member.feature(photo) for member in members] for photo in photos]

    chosen = objects(GLOBAL_IDENTITIES, share)
    features = [photo for photos in in_order(views, chosen) for photo in photos]
    labels = np.arange(len(chosen)).repeat(GLOBAL_VIEWS)
    for member, maps in zip(members, zip(*features, strict=True), strict=True):
        steps = int(GLOBAL_STEPS * share)
        windows.fit(nets[member.name], np.stack(maps), labels, 0, member.name, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ASSETS)
    parser.add_argument("--effort", type=float, default=1.0, help="scales the data and the steps")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    plan = replace(make_plan("default", None, "concat", 0), preset=run.SIMULATED_PRESET)
    nets = new_nets(plan.members)

    patch_pairs, aligned = simulate_local(int(TEXTURES * args.effort))
    # Nets this small gain more from a core each than from sharing both.
    with one_torch_thread(), ThreadPoolExecutor() as pool:
        judging = pool.submit(judge.fit, nets[JUDGE], aligned, 0, int(JUDGE_STEPS * args.effort))
        patch_pairs = np.concatenate([patch_pairs, preset_patches(args.effort)])
        patches.fit(nets[LOCAL], patch_pairs, 0, int(PATCH_STEPS * args.effort), PATCH_RATE)
        train_global([m for m in plan.members if m.name != LOCAL], nets, min(args.effort, 1))
        judging.result()

    with run.simulated_photos(run.SIMULATED_FIRST, run.SIMULATED_IDENTITIES) as held_out:
        trained = training.finish(plan, nets, held_out, seen=frozenset())
    run.save_run(args.out / "run", trained, (), force=True, half=True)
    for target in ("onnx", "tflite"):
        result = export(args.out / "run", read_recipe(target=target), args.out / f"{target}.reid")
        before, after = result.comparison.trained, result.comparison.exported
        print(f"{target}: identified {after.identified:.3f}, trained {before.identified:.3f}")


if __name__ == "__main__":
    main()

"""Quickly trained runs and their exports, each made once for all the tests that read it."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import product

import pytest

from edge_reid.data.layouts import read_dataset
from edge_reid.data.reading import stop
from edge_reid.export import samples
from edge_reid.export.exporting import export
from edge_reid.export.recipe import read_recipe
from edge_reid.train import fusions, paper, training, windows
from edge_reid.train.plan import make_plan
from edge_reid.train.run import save_run

PRESETS, TARGETS = ["default", "paper"], ["onnx", "tflite"]


def matrix(quick, *axes):
    """Every case, of which only the `quick` ones run outside the full matrices."""
    return [
        pytest.param(*case, marks=[] if case in quick else [pytest.mark.matrix])
        for case in product(*axes)
    ]


CASES = matrix(
    [("default", "onnx", "int8"), ("default", "tflite", "int8")],
    PRESETS, TARGETS, ["fp32", "fp16", "int8"],
)  # fmt: skip
FURTHER = PRESETS, ["quantile", "graph", "image", "inception"], TARGETS
MEMBERS = matrix(
    [("default", "graph", "tflite"), ("default", "inception", "onnx"), ("paper", "graph", "onnx")],
    *FURTHER,
)
FUSED = matrix(
    [("default", "nn-triplet", "tflite"), ("default", "vote", "onnx")],
    PRESETS, ["nn-triplet", "weighted-triplet", "weighted-accuracy", "vote"], TARGETS,
)  # fmt: skip


@contextmanager
def few_steps(paper_steps=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "STEPS", 10)
        patch.setattr(paper, "STEPS", paper_steps or paper.STEPS)
        patch.setattr(fusions, "MIXER_STEPS", 60)
        patch.setattr(training, "TUNING_STEPS", 10)
        yield


def train(photos, members=None, preset="default", seed=0, fusion="concat", paper_steps=None):
    with few_steps(paper_steps):
        plan = make_plan(preset, members, fusion, seed, deep_steps=1)
        return training.train(read_dataset(photos), plan, stop)


_train_once = cache(train)


def trained(lab, preset="default"):
    return _train_once(lab, None, preset)


def run_folder(lab, preset="default"):
    result, folder = trained(lab, preset), lab.with_name(f"{preset}-run")
    if not folder.exists():
        save_run(folder, result.run, result.held_out, force=False)
    return folder


def quick_recipe(queries=100, **flags):
    return replace(read_recipe(**flags), queries=queries)


@cache
def exported(lab, preset, target, precision):
    """The model's path, and the report."""
    out = lab.with_name(f"{preset}-{target}-{precision}.reid")
    # The paper's nets have toss-ups, which a few queries would not average out.
    queries = 2000 if (preset, precision) == ("paper", "int8") else 100
    recipe = quick_recipe(queries, target=target, precision=precision)
    return out, export(run_folder(lab, preset), recipe, out)


@cache
def fused_run(lab, preset, fusion, members=("brightness", "color", "variance")):
    result = train(lab, members, preset, fusion=fusion, paper_steps=20)
    folder = lab.with_name("-".join([preset, fusion, *members]))
    save_run(folder, result.run, result.held_out, force=False, fitting=result.fitting)
    return folder


@cache
def member_model(lab, preset, member, target):
    """The path of a model of one member, and the report."""
    out = lab.with_name(f"{preset}-{member}-{target}.reid")
    # A net that has barely been trained has toss-ups, so only its bits are held to account.
    recipe = quick_recipe(8, target=target, budget=100)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples, "PHOTOS", 48)
        return out, export(fused_run(lab, preset, "concat", (member,)), recipe, out)

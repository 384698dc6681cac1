"""Quickly trained runs and their exports, each made once for all the tests that read it."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import product

import pytest

from edge_reid.data.layouts import read_dataset
from edge_reid.evaluate.scratch import stop
from edge_reid.export.exporting import export
from edge_reid.export.recipe import read_recipe
from edge_reid.train import fusions, training, windows
from edge_reid.train.plan import make_plan
from edge_reid.train.run import save_run

# Preset, target and precision.
QUICK = [("default", "onnx", "int8"), ("default", "tflite", "int8"), ("paper", "tflite", "int8")]
CASES = [
    pytest.param(*case, marks=[] if case in QUICK else [pytest.mark.matrix])
    for case in product(["default", "paper"], ["onnx", "tflite"], ["fp32", "fp16", "int8"])
]


@contextmanager
def few_steps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "STEPS", 10)
        patch.setattr(fusions, "MIXER_STEPS", 60)
        patch.setattr(training, "TUNING_STEPS", 10)
        yield


def train(photos, members=None, preset="default", seed=0, fusion="concat"):
    with few_steps():
        plan = make_plan(preset, members, fusion, seed, deep_steps=2)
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

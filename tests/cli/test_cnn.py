import json
import shutil

import pytest

from edge_reid.export import samples
from edge_reid.export.exporting import export
from edge_reid.model.file import load_model
from tests.export.runs import matrix, quick_recipe

SMALL = ("--net", "mobilenet-4x1024", "--size", "32x64", "--deep-steps", 40)


@pytest.fixture(scope="module")
def market(lab, tmp_path_factory):
    """The blocks under Market-1501's names: seven to train on, and five to test."""
    root = tmp_path_factory.mktemp("market")
    for photo in sorted(lab.glob("*/*.jpg")):
        block, view = int(photo.parent.name) + 1, int(photo.stem)
        part = "bounding_box_train" if block <= 7 else "bounding_box_test" if view else "query"
        (root / part).mkdir(exist_ok=True)
        shutil.copy(photo, root / part / f"{block:04d}_c{view + 1}s1_000451_03.jpg")
    return root


@pytest.fixture(scope="module")
def run(run_cli, market):
    done = run_cli("train", market, "--out", "cnn-run", *SMALL, cwd=market.parent)
    assert done.status == 0, done.stderr
    assert "Training cnn with the default recipe" in done.stderr
    assert not list(market.parent.glob("*.checkpoints"))
    return market.parent / "cnn-run"


def exported(run, name, **flags):
    # A net that has barely been trained has toss-ups, so only its bits are held to account.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples, "PHOTOS", 24)
        export(run, quick_recipe(8, budget=100, **flags), run / name)
    return run / name


@pytest.fixture(scope="module")
def model(run):
    return exported(run, "whole.reid", target="onnx", precision="fp32")


def test_an_exported_cnn_ranks_its_own_photo_first_and_is_evaluated(cli, market, model, photo):
    for block in range(8, 12):
        assert cli("enroll", "g.db", photo(block), "--id", block, "--model", model).status == 0
    (found,) = cli("match", "g.db", photo(9), "--json").records
    assert found["candidates"][0] == {"identity": "9", "score": 1}
    (scores,) = cli("evaluate", market, "--model", model, "--json").records
    assert (scores["queries"], scores["gallery"]) == (5, 10)


def test_profile_lists_each_head_and_the_cumulative_ensembles(cli, market, model):
    done = cli("profile", market, "--model", model, "--budget-ms", 1000, "--json")
    (found,) = done.records
    subsets = {tuple(subset["heads"]): subset for subset in found["subsets"]}
    assert sorted(subsets) == [(1,), (1, 2), (1, 2, 3), (1, 2, 3, 4), (2,), (3,), (4,)]
    (scores,) = cli("evaluate", market, "--model", model, "--json").records
    assert subsets[1, 2, 3, 4]["rank1"] == scores["rank1"]
    assert subsets[(2,)]["bytes"] < subsets[1, 2]["bytes"] < model.stat().st_size
    assert " --heads " in found["budget"]["command"]


@pytest.mark.parametrize(
    ("target", "precision"), matrix([], ["onnx", "tflite"], ["fp32", "fp16", "int8"])
)
def test_an_export_keeps_only_the_heads_that_are_asked_for(run, model, target, precision):
    part = exported(run, f"{target}{precision}.reid", target=target, precision=precision, heads="2")
    (member,) = load_model(part).manifest.members
    assert ([head.number for head in member.heads], member.bits) == ([2], 1024)
    assert part.stat().st_size < 0.5 * model.stat().st_size


def test_heads_that_are_not_there_are_refused(cli, run):
    for where, message in ((run, "choose from 1-4"), ("builtin", "leave out --heads")):
        done = cli("export", where, "--target", "onnx", "--heads", "3-5")
        assert (done.status, message in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("parts", "figures"),
    [
        ("main", ["Table 4", "Figure 3"]),
        pytest.param(
            "erasing,copies,sizes,resnet",
            ["no erasing", "Figure 4", "Figure 5", "Figure 6", "Table 5"],
            marks=pytest.mark.matrix,
        ),
    ],
)
def test_a_study_of_people_trains_each_net_once(cli, market, tmp_path, parts, figures):
    options = ("--out", "s", "--parts", parts, "--copies", 2, *SMALL[:-1], 1)
    done = cli("study", market, *options)
    assert done.status == 0, done.stderr
    assert all(figure in (tmp_path / "s/report.html").read_text() for figure in figures)
    results = json.loads((tmp_path / "s/results.json").read_text())
    ensemble = results["main"]["ensemble"]
    assert (results["identities"], results["queries"], results["gallery"]) == (7, 5, 10)
    assert len(ensemble["heads"]["alone"]) == 4
    assert ensemble["hamming"] == ensemble["heads"]["joined"][-1]["hamming"]
    again = cli("study", market, *options)
    assert (again.stdout, "Trained" in again.stderr) == (done.stdout, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--folds", 3), "no folds"),
        (("--parts", "figures"), "choose from main"),
        (("--net", "mobilenet-ide"), "a --net with heads"),
    ],
)
def test_a_study_of_people_refuses_what_it_cannot_do(cli, market, options, message):
    done = cli("study", market, "--out", "s", *SMALL[:4], *options)
    assert (done.status, message in done.stderr) == (2, True)

import json
import shlex
import shutil
from dataclasses import replace

import pytest

from edge_reid.data.layouts import read_dataset
from edge_reid.data.reading import stop
from edge_reid.data.simulate import simulate
from edge_reid.evaluate.profile import load, memory, subsets
from edge_reid.evaluate.profile.stopwatch import TimedPhoto
from edge_reid.evaluate.protocol import make_trial
from edge_reid.evaluate.scoring import score
from edge_reid.export.exporting import export
from edge_reid.model.file import Model, load_model
from tests.export.runs import fused_run, matrix, quick_recipe


@pytest.fixture(autouse=True)
def _few_queries(monkeypatch):
    monkeypatch.setattr(load, "QUERIES", 15)


@pytest.fixture
def _no_processes(monkeypatch):
    monkeypatch.setattr(memory, "peak_bytes", lambda *_: None)


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    """Photos on which the subsets differ."""
    folder = tmp_path_factory.mktemp("hard")
    simulate("zinc", folder, 8, first=500_000, views=2)
    simulate("gate", folder, 8, first=500_008, views=2)
    return folder


def test_every_subset_gets_its_costs_and_the_front_is_marked(cli, hard, tmp_path):
    done = cli(
        "profile", hard, "--json", "--report", "p.html", "--budget-ms", 0, "--gallery-size", 60
    )
    (record,) = done.records
    found = {tuple(subset["members"]): subset for subset in record["subsets"]}
    assert (done.status, len(found), record["gallery"]) == (0, 15, 60)
    assert (record["budget"]["command"], "No subset fits 0 ms" in done.stderr) == (None, True)
    for members, subset in found.items():
        beaten = any(
            (o["ms"], o["rank1"]) != (subset["ms"], subset["rank1"])
            and o["ms"] <= subset["ms"]
            and o["rank1"] >= subset["rank1"]
            for o in found.values()
        )
        assert subset["pareto"] != beaten
        assert list(subset["stages"]) == ["decode", "features", "net", "search", "verify"]
        assert (subset["stages"]["verify"]["p95_ms"] > 0) == ("local" in members)
        assert subset["bytes"] == pytest.approx(len(load_model().cut_down(members)), abs=400)
    assert found["local",]["bytes_per_photo"] > found["color",]["bytes_per_photo"] + 3000
    if memory.STATUS.exists():
        assert found["local",]["peak_bytes"] > found["color",]["peak_bytes"] > 50e6
    assert record["machine"] in (page := (tmp_path / "p.html").read_text())
    assert page.count("<circle") == 15 + sum(subset["pareto"] for subset in found.values())


@pytest.mark.usefixtures("_no_processes")
@pytest.mark.parametrize(
    "fusion", matrix([("concat",)], ["concat", "vote", "weighted-triplet", "nn-triplet"])
)
def test_the_rank1_of_each_subset_is_that_of_evaluate(lab, hard, tmp_path, fusion):
    model, trial = load_model(), make_trial(read_dataset(hard))
    if fusion != "concat":
        recipe = quick_recipe(8, target="onnx", precision="fp32")
        model = export(fused_run(lab, "default", fusion), recipe, tmp_path / "m.reid").model
    found = subsets.measure("m", model, trial, True, 10, 2, stop, print)
    for subset in found[::2]:
        cut = Model(model.cut_down(subset.members), "cut")
        assert subset.rank1 == score(cut.encoder, cut.manifest.threshold, trial).rank1
    assert len({subset.rank1 for subset in found}) > 1


@pytest.mark.matrix
@pytest.mark.usefixtures("_no_processes")
def test_the_command_for_a_budget_exports_that_subset(cli, lab, hard, tmp_path):
    run = shutil.copytree(fused_run(lab, "default", "vote"), tmp_path / "my run")
    export(run, quick_recipe(8, target="onnx", precision="fp32"), tmp_path / "m.reid")
    done = cli("profile", hard, "--model", "m.reid", "--budget-ms", 1e5)
    _, *words = shlex.split(done.stdout.splitlines()[-1])
    (tmp_path / "r.toml").write_text("queries = 500")
    assert (words[1], cli(*words, "--recipe", "r.toml").status) == ("my run", 0)
    members = load_model(tmp_path / words[-1]).manifest.members
    assert ",".join(member.name for member in members) == words[words.index("--members") + 1]


@pytest.mark.usefixtures("_no_processes")
def test_without_a_data_set_several_models_are_timed_on_simulated_photos(
    cli, global_model, monkeypatch
):
    monkeypatch.setattr(subsets, "SIMULATED_IDENTITIES", 5)
    models = ("--model", "builtin", "--model", global_model)
    done = cli("profile", *models, "--json", "--budget-ms", 1e5, "--gallery-size", 20)
    record = json.loads(done.stdout)
    assert [subset["rank1"] for subset in record["subsets"]] == [None] * (15 + 7)
    assert record["budget"]["command"].startswith("edge-reid export builtin --target onnx")
    assert "simulated" in done.stderr


@pytest.mark.usefixtures("_no_processes")
def test_a_query_that_the_gallery_holds_is_reported(cli, lab, global_model, tmp_path):
    block = shutil.copytree(lab, tmp_path / "photos") / "0000002"
    shutil.copy(block / "0.jpg", block / "2.jpg")
    messages = cli("profile", "photos", "--model", global_model, "--shots", 1).stderr
    assert "1 queries are copies" in messages
    assert "0000002/2.jpg" in messages


def test_the_budget_is_of_the_slow_queries_and_among_equals_local_wins():
    quick = subsets.Subset("m", ("color",), (), "concat", 1, 2, {}, 0, 0, None, rank1=0.9)
    safe = replace(quick, members=("local",), ms=1.5, p95_ms=8)
    best = replace(safe, members=("color", "local"), ms=1.6, p95_ms=9, rank1=0.95)
    chosen = [subsets.best_within([quick, safe, best], budget) for budget in (1.9, 7, 8, 9)]
    assert chosen == [None, quick, safe, best]


def test_work_that_members_share_is_noted_once_under_its_own_name(photo):
    timed = TimedPhoto(photo(0))
    assert timed.window_contrast.shape[1:] == timed.quantile_contrast.shape[1:]
    features = {"strip", "window_maps", "window_contrast", "grey_strip", "quantile_contrast"}
    assert set(timed.spent) == {("decode", ""), *(("features", name) for name in features)}

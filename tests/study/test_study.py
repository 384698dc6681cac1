import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from edge_reid.data.samples import Sample
from edge_reid.errors import DatasetError
from edge_reid.study import analyses, trainings
from edge_reid.study.ensembles import Bench, Ensemble
from edge_reid.study.findings import findings
from edge_reid.study.folds import make_folds
from edge_reid.train.plan import Plan
from tests.export.runs import few_steps

QUICK = ("--folds", 3, "--members", "brightness,variance,quantile", "--preset", "default")


def samples(identities=20, views=3, cameras=(None, None, None)):
    return [
        Sample(Path(f"{n}/{view}.jpg"), f"{n:03d}", cameras[view])
        for n in range(identities)
        for view in range(views)
    ]


@pytest.fixture(autouse=True)
def _quick():
    with few_steps(paper_steps=5):
        yield


@pytest.fixture(scope="module")
def studied(run_cli, lab, tmp_path_factory):
    """The folder of a finished study, and what the command printed."""
    with few_steps():
        done = run_cli(
            "study", lab, "--out", "s", *QUICK, cwd=(top := tmp_path_factory.mktemp("s"))
        )
    assert done.status == 0, done.stderr
    return top / "s", done


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


def test_no_identity_has_two_roles_in_a_fold_and_each_is_tested_once():
    photos, tested = samples(), []
    for fold in make_folds(photos, 5, seed=0):
        trained, fitting, queries, gallery, calibrating, strangers = (
            [photos[number].identity for number in part] for part in vars(fold).values()
        )
        roles = [set(part) for part in (trained, queries, calibrating, strangers)]
        assert ([len(role) for role in roles], len(set().union(*roles))) == ([12, 4, 2, 2], 20)
        assert set(fitting) <= set(trained)
        assert sorted(gallery) == sorted(2 * queries)
        assert not set(fold.queries) & set(fold.gallery)
        tested += queries
    assert len(set(tested)) == len(tested) == 20


@pytest.mark.parametrize(
    ("photos", "message"),
    [
        (samples(19), "5 folds need at least 20 identities, and there are 19.*--folds 4"),
        (samples()[:-2], "two photos of each identity.* 019"),
        (samples(cameras="aaa"), "two cameras.* and 15 more"),
    ],
)
def test_what_the_folds_lack_is_named(photos, message):
    with pytest.raises(DatasetError, match=message):
        make_folds(photos, 5, seed=0)


def test_a_tie_counts_against_the_query_and_its_own_camera_is_ignored():
    photos = samples(cameras="aab")
    fold, labels = make_folds(photos, 5, seed=0)[0], np.arange(20).repeat(3)
    bench = Bench(photos, labels, fold, {"flat": np.ones((len(fold.encoded), 64), np.float16)})
    for space in ("hamming", "euclidean"):
        assert (
            bench.first_ranks(space, [Ensemble(("flat",))])[Ensemble(("flat",))].tolist() == [7] * 4
        )
    for query in fold.queries:
        assert bench.visible(query).sum() == (8 if photos[query].camera == "b" else 7)


def test_triplet_correlation_runs_from_minus_one_to_one():
    one, other = np.random.default_rng(0).choice([-1, 1], (2, 10_000))
    found = [analyses.triplet_correlation(one, each) for each in (one, other, -one)]
    assert found == pytest.approx([1, 0, -1], abs=0.04)


def test_a_study_writes_every_analysis_in_both_spaces(studied):
    folder, done = studied
    results, page = results_in(folder), (folder / "report.html").read_text()
    sizes = {"members": 3, "fusions": 5, "partial": 3, "pairs": 3, "left_out": 3, "sizes": 5}
    assert {section: len(results[section]) for section in sizes} == sizes
    concat = results["fusions"]["concat"]
    for space in ("hamming", "euclidean"):
        rank1 = concat[space]["rank1"]
        assert (len(rank1["folds"]), rank1["mean"] > 0.6) == (3, True)
        assert rank1["std"] == pytest.approx(np.std(rank1["folds"]))
        assert list(results["partial"].values())[-1][space] == concat[space]
    assert concat["novelty"]["auroc"]["mean"] > 0.7
    assert all(f"Figure {number}" in page for number in range(2, 11))
    assert ("://" not in page, page.count("data:image/jpeg")) == (True, 15)
    assert "weighted-accuracy" in done.stdout
    assert done.stderr.count("Trained variance for") == 3


def test_an_interrupted_study_resumes_and_ends_with_the_same_figures(
    cli, lab, studied, tmp_path, monkeypatch
):
    fitted, fit = [], Plan.fit

    def interrupted(plan, member, *arguments):
        fitted.append(member.name)
        if len(fitted) == 2:
            raise KeyboardInterrupt
        fit(plan, member, *arguments)

    folder = shutil.copytree(studied[0], tmp_path / "s")
    (folder / "fold-1/brightness.npz").unlink()
    (folder / "fold-3/quantile.npz").write_bytes(b"cut short")
    monkeypatch.setattr(Plan, "fit", interrupted)
    assert cli("study", lab, "--out", "s", *QUICK).status == 130
    assert cli("study", lab, "--out", "s", *QUICK).status == 0
    assert fitted == ["brightness", "quantile", "quantile"]
    before, after = (results_in(each)["fusions"] for each in (studied[0], folder))
    assert all(before[fusion]["hamming"] == after[fusion]["hamming"] for fusion in before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--seed", 1), "seed 0"),
        (("--preset", "paper"), "preset default"),
        (("--members", "colour"), "choose from brightness"),
        (("--members", "local"), "evaluate"),
        (("--folds", 2), "at least 3"),
        (("--out", "."), "not a study"),
    ],
)
def test_wrong_usage_is_refused_before_any_training(
    cli, lab, studied, monkeypatch, options, message
):
    monkeypatch.delattr(trainings.Trainings, "complete")
    done = cli("study", lab, "--out", "s", *QUICK, *options, cwd=studied[0].parent)
    assert (done.status, message in done.stderr) == (2, True)


def test_copies_and_unreadable_photos_are_reported(cli, lab, tmp_path):
    photos = shutil.copytree(lab, tmp_path / "photos")
    twin = (photos / "0000003").rename(photos / "<b>3")
    for view in (1, 2):
        shutil.copy(twin / "0.jpg", twin / f"{view}.jpg")
    (photos / "0000004/2.jpg").write_bytes(b"")
    done = cli("study", "photos", "--out", "s", "--folds", 3, "--members", "brightness")
    assert (done.status, done.stderr.count("0000004/2.jpg")) == (1, 1)
    assert "1 queries are copies" in done.stderr
    page = (tmp_path / "s/report.html").read_text()
    assert ("&lt;b&gt;3" in page, "<b>" in page) == (True, False)


@pytest.mark.matrix
def test_other_deep_steps_train_the_deep_members_alone_and_lose_nothing(cli, lab):
    def trained(steps):
        options = ("--members", "image,color", "--deep-steps", steps)
        done = cli("study", lab, "--out", "s", *QUICK, *options)
        return {line.split()[1] for line in done.stderr.splitlines() if line.startswith("Trained")}

    assert [trained(steps) for steps in (1, 2, 1)] == [{"image", "color"}, {"image"}, set()]


def test_a_finding_that_does_not_hold_is_said_not_to():
    def row(rank1, seconds=1):
        return {"hamming": {"rank1": {"mean": rank1, "std": 0.01}}, "seconds": {"mean": seconds}}

    def verdicts(concat, seconds):
        members = dict.fromkeys(("brightness", "color", "variance"), row(0.5))
        members["inception"], fusions = row(0.9, seconds), {"concat": row(concat), "vote": row(0.6)}
        return [
            f.holds for f in findings({"members": members, "fusions": fusions, "deep_steps": None})
        ]

    assert (verdicts(0.59, 10), verdicts(0.4, 9)) == ([True] * 3, [False] * 3)


def test_the_first_folds_alone_give_the_figures_that_they_have_in_the_whole(
    cli, lab, studied, tmp_path
):
    folder = shutil.copytree(studied[0], tmp_path / "s")
    shutil.rmtree(folder / "fold-3")
    done = cli("study", lab, "--out", "s", *QUICK, "--first-folds", 2)
    assert (done.status, "Trained" in done.stderr) == (0, False)
    whole, part = (results_in(each)["fusions"]["vote"]["hamming"] for each in (studied[0], folder))
    assert part["rank1"]["folds"] == whole["rank1"]["folds"][:2]
    assert "2 of 3 folds" in (folder / "report.html").read_text()

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from edge_reid.data.layouts import read_dataset
from edge_reid.data.samples import Dataset
from edge_reid.errors import UsageError
from edge_reid.model.heads import choose_heads, cost, spell
from edge_reid.train import checkpoints
from edge_reid.train.checkpoints import Checkpoints
from edge_reid.train.cnn import fitting
from edge_reid.train.cnn.batches import Batches
from edge_reid.train.cnn.nets import member_of, net_of
from edge_reid.train.cnn.recipes import FEWEST_STEPS, RECIPES, Options
from edge_reid.train.plan import make_plan
from tests.train.figures import TINY, figures, rank1

matrix = partial(pytest.param, marks=pytest.mark.matrix)


def member_and_net(recipe):
    member = member_of(recipe.architecture, recipe.size)
    return member, net_of(member).eval()


def test_the_papers_heads_cost_a_hundredth_more_than_its_baseline():
    ensemble, baseline = (
        member_of(replace(RECIPES["paper"], net=net).architecture, RECIPES["paper"].size)
        for net in ("densenet-16x512", "densenet-ide")
    )
    assert (ensemble.bits, ensemble.input, baseline.bits) == (8192, "384x128", 1024)
    ratio = cost(ensemble.heads)[0] / cost(baseline.heads)[0]
    assert ratio == pytest.approx(2.85 / 2.82, abs=0.003)


@pytest.mark.parametrize(
    ("net", "copies", "heads"),
    [
        ("densenet-16x64", 1, "2,10"),
        matrix("densenet-8x1024", 1, "1"),
        matrix("densenet-32x256", 1, "17,32"),
        matrix("densenet-ide", 2, "2"),
        matrix("resnet-24x256", 1, "8-9"),
        matrix("mobilenet-16x128", 2, "3,18"),
    ],
)
def test_kept_heads_give_the_same_outputs_for_the_cost_that_is_stated(net, copies, heads):
    member, whole = member_and_net(replace(TINY, net=net, copies=copies))
    kept, pixels = choose_heads(heads, member.heads), 255 * torch.rand(1, 3, 64, 32)
    with torch.no_grad():
        every = whole(pixels).chunk(len(member.heads), dim=1)
        with FlopCounterMode(display=False) as counter:
            outputs = whole.keeping(kept)(pixels)
    assert torch.equal(outputs, torch.cat([every[head.number - 1] for head in kept], dim=1))
    assert counter.get_total_flops() == 2 * cost(kept)[0] < 2 * cost(member.heads)[0]
    assert spell([head.number for head in kept]) == heads


def test_densenets_heads_read_its_whole_last_map():
    backbone = member_and_net(replace(TINY, net="densenet-16x64"))[1].copies[0].backbone
    backbone.load_pretrained()
    with torch.no_grad():
        maps = torch.cat(list(backbone.maps(pixels := 255 * torch.rand(1, 3, 64, 32), 16)), dim=1)
        assert torch.allclose(maps, backbone.last_map(pixels), atol=1e-5)


def test_an_epoch_shows_each_photo_once_and_tricks_come_four_of_a_kind():
    photos, labels = figures(8, 6)
    batches = Batches(photos, np.arange(48), replace(TINY, batch=16), seed=0)
    assert sorted(np.concatenate([batches.at(step)[1] for step in (3, 4, 5)])) == list(range(48))
    grouped = Batches(photos, labels, replace(TINY, batch=16, together=4), seed=0).at(0)[1]
    assert np.unique(grouped, return_counts=True)[1].tolist() == [4] * 4


@pytest.mark.parametrize(
    "recipe",
    [
        TINY,
        matrix(replace(TINY, net="densenet-16x64", frozen=True, rate=1e-3)),
        matrix(replace(TINY, net="mobilenet-ide")),
        matrix(replace(RECIPES["paper"], net="densenet-16x64", size=TINY.size, epochs=4)),
        matrix(replace(RECIPES["paper"], net="densenet-ide", size=TINY.size, epochs=4)),
        matrix(replace(RECIPES["bag-of-tricks"], size=TINY.size, epochs=2, batch=16)),
    ],
    ids=lambda recipe: f"{recipe.net}-{recipe.optimiser}",
)
def test_training_tells_apart_figures_that_it_has_not_seen(recipe):
    _, net = member_and_net(recipe)
    fitting.fit(net, *figures(48, 12), recipe, seed=0)
    assert rank1(net, *figures(24, 2, seed=1)) > 0.6


@pytest.mark.parametrize("recipe", [TINY, matrix(replace(RECIPES["paper"], net="mobilenet-ide"))])
def test_a_killed_training_resumes_and_ends_with_the_same_weights(tmp_path, monkeypatch, recipe):
    recipe, said, at = replace(recipe, size=TINY.size, batch=4), [], Batches.at
    whole, resumed = (member_and_net(recipe)[1] for _ in range(2))
    kept = Checkpoints(tmp_path / "kept", said.append)

    def killed(batches, step):
        if step == 2:
            raise KeyboardInterrupt
        return at(batches, step)

    fitting.fit(whole, *figures(4, 3), recipe, 0, 4)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(checkpoints, "INTERVAL", 0)
        patch.setattr(Batches, "at", killed)
        fitting.fit(resumed, *figures(4, 3), recipe, 0, 4, kept)
    fitting.fit(resumed := member_and_net(recipe)[1], *figures(4, 3), recipe, 0, 4, kept)
    assert "Resuming after 2 batches." in said
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)

    said.clear()
    fitting.fit(resumed, *figures(4, 3, seed=1), recipe, 0, 4, kept)
    assert not any("Resuming" in line for line in said)


def test_a_batch_that_does_not_fit_says_what_to_do(monkeypatch):
    monkeypatch.setattr(fitting, "batch_of", lambda _: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(UsageError, match="16 photos does not fit in memory: try --batch 8"):
        fitting.fit(member_and_net(TINY)[1], *figures(8, 2), TINY, 0)


def test_people_and_cnn_options_choose_cnn_in_the_shape_of_the_photos(lab):
    samples = read_dataset(lab).unsplit
    people = make_plan("edge", None, "concat", 0, dataset=Dataset(samples, rigid=False))
    assert [(member.name, member.input) for member in people.members] == [("cnn", "64x128")]
    assert people.cnn.epochs == FEWEST_STEPS  # of one batch each
    sized = make_plan("default", None, "concat", 0, options=Options("mobilenet-ide", "96x32"))
    assert [(member.name, member.input) for member in sized.members] == [("cnn", "96x32")]


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        (None, Options(net="vgg-16x64"), "choose from densenet-16x512"),
        (None, Options(net="densenet-12x64"), "takes 2 or 4"),
        (None, Options(size="100x50"), "multiples of 32"),
        (None, Options(net="mobilenet-16x512", copies=5), "fewer --copies"),
        (["color"], Options(epochs=3), "--epochs is for the cnn member"),
    ],
)
def test_wrong_options_are_named(members, options, message):
    with pytest.raises(UsageError, match=message):
        make_plan("default", members, "concat", 0, options=options)


def torchrun(*arguments, cwd):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command += ["--local-addr=127.0.0.1", "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("member", ["cnn", matrix("image")])
def test_two_processes_end_alike_and_as_accurate_as_one(tmp_path, request, member):
    from tests.train.figures import trained

    torchrun("tests.train.figures", member, tmp_path, cwd=request.config.rootpath)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert first["rank1"] == pytest.approx(trained(member)["rank1"], abs=0.15)
    assert first["rank1"] > 0.6


@pytest.mark.matrix
def test_two_processes_end_with_the_same_inception(tmp_path, request):
    """It is trained by the loop of `image`, but takes too long to learn for a test of accuracy."""
    torchrun("tests.train.figures", "inception", tmp_path, cwd=request.config.rootpath)
    assert (tmp_path / "0.json").read_text() == (tmp_path / "1.json").read_text()


@pytest.mark.matrix
def test_under_torchrun_one_process_reports_and_writes_the_run(lab, tmp_path):
    options = ("--members", "cnn,image,color", "--preset", "paper", "--deep-steps", 1)
    options += ("--net", "mobilenet-4x64", "--size", "32x64")
    done = torchrun("edge_reid", "train", lab, *options, cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert (done.stderr.count("Training "), done.stderr.count("Wrote run")) == (1, 1)

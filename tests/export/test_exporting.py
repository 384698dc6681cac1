import copy
from dataclasses import replace
from itertools import islice

import pytest
import torch

from edge_reid import Gallery
from edge_reid.errors import ExportError
from edge_reid.evaluate.calibration import calibrate
from edge_reid.export import comparison, exporting
from edge_reid.export.convert import convert
from edge_reid.export.retakes import rounds
from edge_reid.model.file import load_model
from edge_reid.train.nets import torch_encoder
from tests.export.runs import CASES, exported, quick_recipe, run_folder, trained


@pytest.mark.parametrize(("preset", "target", "precision"), CASES)
def test_an_export_behaves_like_its_run(lab, photo, tmp_path, preset, target, precision):
    path, report = exported(lab, preset, target, precision)
    model, run = load_model(path), trained(lab, preset).run
    assert (model.manifest.target, model.manifest.precision) == (target, precision)
    assert (model.manifest.run, len(model.seen)) == (run.manifest.run, 36)
    assert report.agreement.keys() == run.nets.keys()
    assert min(report.agreement.values()) > (0.9 if precision == "int8" else 0.995)
    assert report.comparison.exported.queries >= 100
    with Gallery(tmp_path / "blocks.db", path) as gallery:
        for block in range(4):
            gallery.enroll(f"block-{block}", photo(block))
        assert gallery.match(photo(2)).identity == "block-2"
        assert gallery.match(photo(9)).identity is None


def test_a_strong_member_cannot_hide_a_wrecked_one(lab, tmp_path, monkeypatch):
    def scramble_brightness(net, *arguments, **options):
        if len(net.mean_maps) == 1:
            net = copy.deepcopy(net)
            net.project.weight.data = torch.roll(net.project.weight.data, 1, dims=1)
        return convert(net, *arguments, **options)

    monkeypatch.setattr(exporting, "convert", scramble_brightness)
    recipe = replace(quick_recipe(target="onnx", members=["brightness", "variance"]), budget=100)
    advice = r"brightness net's bits.*--precision fp16.*--members without brightness"
    with pytest.raises(ExportError, match=advice):
        exporting.export(run_folder(lab), recipe, tmp_path / "model.reid")
    assert not list(tmp_path.iterdir())


def test_a_loss_past_the_budget_leaves_the_earlier_model_as_it_was(lab, tmp_path, monkeypatch):
    def blind(net, *arguments, **options):
        net = copy.deepcopy(net)
        net.mean_outputs += 100
        return convert(net, *arguments, **options)

    monkeypatch.setattr(exporting, "convert", blind)
    (out := tmp_path / "model.reid").write_text("earlier")
    recipe = quick_recipe(40, target="onnx", precision="fp32", members=["variance"])
    with pytest.raises(ExportError, match=r"points worse .* budget is 1\. Try a looser budget"):
        exporting.export(run_folder(lab), replace(recipe, bit_agreement=0), out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_doubtful_loss_is_measured_on_more_queries(lab, tmp_path):
    result, recipe = trained(lab), quick_recipe(40, target="onnx")
    encoder = torch_encoder(result.run.manifest.members[:3], result.run.nets)
    fair = replace(calibrate(encoder, result.held_out), base=0.3)

    def against(threshold):
        photos = rounds(result.held_out, tmp_path)
        return comparison.compare((encoder, fair), (encoder, threshold), photos, recipe)

    same, stricter = against(fair), against(replace(fair, base=0.9))
    assert (same.exported.queries, same.worst()[1]) == (40, 0)
    assert stricter.exported.queries == 40 * comparison.MOST_REPEATS
    assert stricter.worst()[0] == "identified"
    assert stricter.worst()[1] > 50


def test_every_round_has_new_photos_of_the_same_identities_and_is_repeatable(lab, tmp_path):
    samples = trained(lab).held_out

    def contents():
        drawn = islice(rounds(samples, tmp_path), 3)
        return [(sample.identity, sample.path.read_bytes()) for each in drawn for sample in each]

    photos = contents()
    assert photos == contents()
    assert len(set(photos)) == 3 * len(samples)
    assert sorted(name for name, _ in photos) == sorted(3 * [s.identity for s in samples])

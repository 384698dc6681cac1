"""Each of the paper's further members, and each fusion, from training to a gallery."""

import pytest

from edge_reid import Gallery
from edge_reid.errors import UsageError
from edge_reid.export.exporting import export
from edge_reid.model.file import load_model
from edge_reid.train.run import load_run
from tests.export.runs import FUSED, MEMBERS, fused_run, matrix, member_model, quick_recipe


def answers(model, photo, tmp_path):
    with Gallery(tmp_path / "blocks.db", model) as gallery:
        for block in range(4):
            gallery.enroll(f"block-{block}", photo(block))
    with Gallery(tmp_path / "blocks.db") as gallery:
        return gallery.match(photo(2)), gallery.match(photo(1, 1)), gallery.match(photo(9))


@pytest.mark.parametrize(("preset", "member", "target"), MEMBERS)
def test_a_member_trains_exports_and_matches(lab, photo, tmp_path, preset, member, target):
    path, report = member_model(lab, preset, member, target)
    precision = "fp16" if (preset, member) == ("paper", "inception") else "int8"
    assert (report.model.manifest.precision, report.agreement[member] > 0.9) == (precision, True)
    same, _, stranger = answers(path, photo, tmp_path)
    assert (same.candidates[0].identity, same.score, stranger.identity) == ("block-2", 1, None)


@pytest.mark.parametrize(("preset", "fusion", "target"), FUSED)
def test_a_fusion_works_in_an_exported_model(lab, photo, tmp_path, preset, fusion, target):
    out = tmp_path / "model.reid"
    report = export(fused_run(lab, preset, fusion), quick_recipe(target=target, budget=10), out)
    assert load_model(out).encoder.fusion == fusion
    assert ("fusion" in report.agreement) == (fusion == "nn-triplet")
    same, other_view, stranger = answers(out, photo, tmp_path)
    assert (same.candidates[0].identity, same.score, stranger.identity) == ("block-2", 1, None)
    assert preset == "paper" or other_view.candidates[0].identity == "block-1"


@pytest.mark.parametrize("fusion", matrix([("nn-triplet",)], ["nn-triplet", "weighted-triplet"]))
def test_an_export_of_fewer_members_fits_its_fusion_anew(lab, photo, tmp_path, fusion):
    folder, out = fused_run(lab, "default", fusion), tmp_path / "model.reid"
    weakest = sorted(load_run(folder).manifest.members, key=lambda member: member.weight)[:2]
    recipe = quick_recipe(target="onnx", precision="fp32", members=[m.name for m in weakest])
    export(folder, recipe, out)
    manifest = load_model(out).manifest
    assert (manifest.fusion, max(member.weight for member in manifest.members)) == (fusion, 1)
    assert answers(out, photo, tmp_path)[1].candidates[0].identity == "block-1"


def test_one_member_of_a_fused_run_is_exported_as_it_is(lab, tmp_path):
    recipe = quick_recipe(target="onnx", precision="fp32", members=["color"])
    model = export(fused_run(lab, "default", "nn-triplet"), recipe, tmp_path / "model.reid").model
    assert (model.manifest.fusion, model.manifest.nets) == ("concat", ("color",))


def test_an_export_may_have_another_fusion_if_the_run_has_what_it_needs(lab, tmp_path):
    def exported(trained, wanted):
        recipe = quick_recipe(8, target="onnx", precision="fp32", fusion=wanted)
        return export(
            fused_run(lab, "default", trained), recipe, tmp_path / "m.reid"
        ).model.manifest

    manifest = exported("weighted-triplet", "concat")
    assert (manifest.fusion, {member.weight for member in manifest.members}) == ("concat", {1})
    with pytest.raises(UsageError, match="train with --fusion nn-triplet"):
        exported("vote", "nn-triplet")

import shutil
from pathlib import Path

import pytest
import torch

from edge_reid.data.layouts import read_dataset
from edge_reid.data.reading import stop
from edge_reid.data.samples import Dataset, Sample
from edge_reid.errors import DatasetError, UsageError
from edge_reid.evaluate.seen import seen_identities
from edge_reid.train import training
from edge_reid.train.plan import make_plan
from edge_reid.train.run import BUILT_IN_RUN, load_run
from tests.export.runs import train, trained


def identities(samples):
    return {sample.identity for sample in samples}


def weights(net):
    return torch.cat([values.flatten() for values in net.state_dict().values()])


def test_held_out_identities_are_not_trained_on_and_all_are_remembered(lab):
    result, everyone = trained(lab), read_dataset(lab).unsplit
    kept, held_out = identities(result.trained_on), identities(result.held_out)
    assert (len(kept), len(held_out)) == (8, 4)
    assert kept | held_out == identities(everyone) == seen_identities(everyone, result.run.seen)


def test_the_default_recipe_tunes_the_built_in_weights_and_leaves_the_judge(lab):
    nets, built_in = trained(lab).run.nets, load_run(BUILT_IN_RUN).nets
    for name in ("brightness", "color", "variance", "local"):
        before, after = (next(each[name].parameters()).flatten() for each in (built_in, nets))
        assert not torch.equal(before, after)
        assert torch.cosine_similarity(before, after, dim=0) > 0.9
    assert torch.equal(weights(nets["judge"]), weights(built_in["judge"]))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_same_seed_gives_the_same_run(lab, preset):
    first, again = trained(lab, preset), train(lab, preset=preset)
    assert again.held_out == first.held_out
    assert again.run.manifest.threshold == first.run.manifest.threshold
    for name, net in first.run.nets.items():
        assert torch.equal(weights(net), weights(again.run.nets[name]))


def test_another_seed_gives_another_split(lab):
    assert train(lab, ["brightness"], seed=1).held_out != trained(lab).held_out


def test_the_table_scores_each_member_the_ensemble_and_the_built_in_model(lab):
    table = training.accuracy_table(trained(lab), seed=0)
    assert [*table] == ["brightness", "color", "variance", "local", "ensemble", "built-in model"]
    assert {(row.gallery, row.queries) for row in table.values()} == {(2, 4)}
    assert table["ensemble"].identified >= 0.75
    assert table["ensemble"].false_match == 0


def test_identities_with_one_photo_are_trained_on_and_never_held_out(lab, tmp_path):
    photos = shutil.copytree(lab, tmp_path / "photos")
    single = sorted(photos.iterdir())[:6]
    for folder in single:
        for path in sorted(folder.iterdir())[1:]:
            path.unlink()
    result = train(photos, ["brightness"])
    assert {folder.name for folder in single} <= identities(result.trained_on)
    assert len(identities(result.held_out)) == 4


def test_too_few_identities_are_refused_before_any_photo_is_read():
    samples = tuple(Sample(Path(f"absent-{n}.jpg"), str(n // 2)) for n in range(11))
    plan = make_plan("default", None, "concat", 0)
    with pytest.raises(DatasetError, match=r"at least 6 identities .* there are 5"):
        training.train(Dataset(unsplit=samples), plan, stop)


def test_query_and_gallery_photos_are_never_trained_on(lab):
    samples, plan = read_dataset(lab).unsplit, make_plan("paper", None, "concat", 0)
    with pytest.raises(DatasetError, match="none to train on"):
        training.train(Dataset(query=samples[::2], gallery=samples[1::2]), plan, stop)


@pytest.mark.parametrize(
    ("preset", "members", "fusion", "choices"),
    [
        ("best", None, "concat", "default, edge, paper, bag-of-tricks"),
        ("default", None, "sum", "concat"),
        ("default", ["colour"], "concat", "brightness, color, variance, quantile, .*, local"),
        ("paper", ["local"], "concat", "brightness, color, variance, .*, inception, cnn$"),
    ],
)
def test_a_wrong_choice_lists_the_right_ones(preset, members, fusion, choices):
    with pytest.raises(UsageError, match=f"choose from {choices}"):
        make_plan(preset, members, fusion, 0)


def test_held_out_photos_are_spread_over_an_identitys_series():
    samples = [Sample(Path(str(n)), "long" if n < 21 else "short") for n in range(23)]
    chosen = training.spread_photos(samples, 3)
    assert [int(sample.path.name) for sample in chosen] == [0, 10, 20, 21, 22]

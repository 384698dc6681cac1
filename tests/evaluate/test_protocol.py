from pathlib import Path

import pytest

from edge_reid.data.samples import Dataset, Sample
from edge_reid.errors import DatasetError
from edge_reid.evaluate.protocol import make_trial


def samples(identities, views):
    return tuple(Sample(Path(f"{n}/{view}.jpg"), str(n)) for n in identities for view in views)


def test_with_no_split_every_photo_is_enrolled_and_asks():
    trial = make_trial(Dataset(unsplit=samples(range(5), "abc")))
    assert trial.gallery == trial.queries == samples(range(5), "abc")


def test_shots_enrols_the_first_photos_and_the_rest_ask():
    trial = make_trial(Dataset(unsplit=samples(range(5), "abc")), shots=2)
    assert (trial.gallery, trial.queries) == (samples(range(5), "ab"), samples(range(5), "c"))


def test_a_given_split_is_kept_and_its_training_photos_are_not_tested():
    dataset = Dataset(samples([9], "ab"), query=samples([0, 1], "c"), gallery=samples([0, 1], "ab"))
    trial = make_trial(dataset)
    assert (trial.gallery, trial.queries) == (dataset.gallery, dataset.query)
    assert make_trial(dataset, shots=1).gallery == samples([0, 1], "a")


def test_with_no_strangers_the_same_fifth_is_withheld_whatever_the_order():
    photos = samples(range(20), "ab")
    withheld = make_trial(Dataset(unsplit=photos)).withheld
    assert len(withheld) == 4
    assert make_trial(Dataset(unsplit=photos[::-1])).withheld == withheld


def test_with_strangers_nobody_is_withheld():
    dataset = Dataset(query=samples(range(6), "b"), gallery=samples(range(5), "a"))
    assert not make_trial(dataset).withheld


def test_half_a_split_is_refused():
    with pytest.raises(DatasetError, match="needs a gallery split"):
        make_trial(Dataset(query=samples([0], "a")))

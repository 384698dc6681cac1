import numpy as np
import pytest

from edge_reid.errors import UsageError
from edge_reid.model.members import Member
from edge_reid.train import fusions, paper
from edge_reid.train.fusions import fit_net, fit_weights, hamming
from edge_reid.train.nets import as_function
from edge_reid.train.plan import make_plan
from tests.export.runs import train

LABELS = np.arange(60).repeat(3)


def outputs(noise, seed, bits=128):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(60, bits))[LABELS] + rng.normal(0, noise, (180, bits))).astype("f4")


def rank1(distances, labels=LABELS):
    return np.mean(labels[(distances + 1e9 * np.eye(len(labels))).argmin(axis=1)] == labels)


def test_our_fusion_net_takes_any_whole_number_of_words():
    assert as_function(fusions.Mixer(192))(outputs(1, 0, bits=192)).shape == (180, 2048)


def test_hamming_counts_the_signs_that_differ():
    assert hamming(np.array([[1, -2, 0, 3]]), np.array([[2, 1, -1, 0], [1, 0, 0, 1]])).tolist() == [
        [2, 0]
    ]


@pytest.mark.parametrize("fusion", ["weighted-triplet", "weighted-accuracy"])
def test_weights_favour_the_member_that_knows_and_help_on_other_identities(fusion):
    def distances(seed):
        members = [outputs(noise, seed + n) for n, noise in enumerate((50, 0.9, 50, 50))]
        return np.stack([hamming(each, each) for each in members])

    weights, unseen = fit_weights(fusion, distances(0), LABELS, seed=0), distances(10)
    assert (weights[1], max(weights[0], *weights[2:]) < 0.5) == (1, True)
    assert rank1(np.tensordot(weights, unseen, 1)) > rank1(unseen.sum(axis=0)) + 0.1
    assert weights == fit_weights(fusion, distances(0), LABELS, seed=0)


def test_our_fusion_net_learns_to_ignore_a_member_that_is_noise():
    def joined(seed):
        return np.hstack([outputs(2.1, seed, 1024), outputs(50, seed + 1, 1024) / 10])

    net = as_function(fit_net([Member(n, "contrast", 1024) for n in "ab"], joined(0), LABELS, 0))
    fused, plain = net(joined(10)), joined(10)
    assert rank1(hamming(fused, fused)) > rank1(hamming(plain, plain)) + 0.1


def test_the_papers_fusion_net_fits_its_training_identities(monkeypatch):
    monkeypatch.setattr(paper, "STEPS", 180)
    joined = np.hstack([outputs(2, 0), outputs(2, 1)])
    fused = as_function(fit_net([Member(n, "raw", 128) for n in "ab"], joined, LABELS, 0))(joined)
    assert rank1(hamming(fused, fused)) > rank1(hamming(joined, joined)) + 0.1


def test_a_fusion_never_learns_from_held_out_identities(lab, monkeypatch):
    met, fit = [], fusions.fit_weights
    monkeypatch.setattr(fusions, "fit_weights", lambda *given: met.append(given[2]) or fit(*given))
    result = train(lab, ["brightness", "variance"], fusion="weighted-triplet")
    assert set(result.fitting) == set(result.trained_on)
    assert not {s.identity for s in result.fitting} & {s.identity for s in result.held_out}
    assert [len(labels) for labels in met] == [len(result.fitting)]


def test_a_fusion_needs_two_global_members():
    with pytest.raises(UsageError, match="two members besides local"):
        make_plan("default", ["variance", "local"], "vote", 0)

import math

import pytest
import torch

from edge_reid.train.losses import contrastive_loss, triplet_loss


def test_contrastive_loss_vanishes_when_only_partners_agree():
    codes = torch.eye(4)
    assert contrastive_loss(codes, codes, 0.05) < 1e-6
    assert contrastive_loss(codes, codes.roll(1, 0), 0.05) > 10


def test_contrastive_loss_of_identical_codes_is_that_of_guessing():
    codes = torch.ones(8, 3)
    assert contrastive_loss(codes, codes, 0.1).item() == pytest.approx(math.log(8))


def test_contrastive_loss_ignores_length_and_which_side_is_first():
    first, second = torch.randn(2, 6, 5, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        contrastive_loss(first, second, 0.1), contrastive_loss(7 * second, first, 0.1)
    )


def test_an_identity_drawn_twice_is_not_its_own_stranger():
    labels = torch.tensor([0, 0, 1])
    codes = torch.eye(2)[labels].requires_grad_()
    loss = contrastive_loss(codes, codes, 0.05, labels)
    loss.backward()
    assert loss < 1e-6
    assert codes.grad.isfinite().all()


@pytest.mark.parametrize(("negative", "expected"), [(0.0, 2.0), (1.0, 1.0), (2.0, 0.0)])
def test_triplet_loss_wants_a_margin_of_one_in_mean_squared_distance(negative, expected):
    anchor = torch.zeros(3, 50)
    assert triplet_loss(anchor, anchor + 1, anchor + negative).item() == pytest.approx(expected)

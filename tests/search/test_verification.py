import cv2
import numpy as np
import pytest

from edge_reid.features import pairs
from edge_reid.features.photo import Photo
from edge_reid.features.surface import detail_map
from edge_reid.model.codes import pack_signs
from edge_reid.search.align import align
from edge_reid.search.geometry import agreeing_points
from edge_reid.search.verdict import COLUMNS, ROWS, verdict
from edge_reid.search.voting import confident_bits

THRESHOLD = 0.3


def agreement(degrees, scale, recurring=25):
    rng = np.random.default_rng(0)
    outputs, here = rng.standard_normal((200, 128), np.float32), rng.uniform(-70, 70, (200, 2))
    pose = cv2.getRotationMatrix2D((5, -8), degrees, scale)
    there = here @ pose[:, :2].T + pose[:, 2] + rng.normal(0, 0.5, here.shape)
    there[recurring:] = rng.uniform(-70, 70, (200 - recurring, 2))  # close codes, wrong places
    found = agreeing_points(
        confident_bits(outputs), here.astype("f4"), np.full(200, 20), pack_signs(outputs),
        there.astype("f4"), 300.0,
    )  # fmt: skip
    return pose, *found


def test_the_pose_is_found_among_many_wrong_pairs():
    truth, strength, pose, agreeing = agreement(12, 1.2)
    assert strength > 20
    assert set(range(25)) <= set(agreeing[:, 0])
    np.testing.assert_allclose(pose[:2, :2], truth[:, :2], atol=0.02)


@pytest.mark.parametrize(("degrees", "scale"), [(60, 1), (0, 2)])
def test_an_implausible_pose_is_refused(degrees, scale):
    assert agreement(degrees, scale)[1] < 5


def test_alignment_recovers_from_a_rough_pose_and_not_for_another_surface(photo):
    query, other = Photo(photo(0)), Photo(photo(1))
    rough = np.array([[1.03, 0.02, -3], [-0.01, 0.97, 4], [1e-4, 0, 1]]) @ pairs.canvas_frame(
        query.log.shape
    )
    drawn, share, _ = align(query.canvas, detail_map(query.log), rough)
    assert share > 0.85
    assert np.corrcoef(drawn[drawn != 0], query.canvas[drawn != 0])[0, 1] > 0.9
    assert align(query.canvas, detail_map(other.log), rough)[1] < 0.3


def score(middle, rest, share=0.25, loud=False, backdrop=False, bend=pairs.NO_BEND):
    odds = np.full((ROWS, COLUMNS), rest, np.float32)
    top, left = (round(side * (1 - share**0.5) / 2) for side in (ROWS, COLUMNS))
    odds[top:-top, left:-left] = middle
    canvas = np.full((pairs.HEIGHT, pairs.WIDTH), 2.5 if loud else 0.8, "f4")
    return verdict(odds, canvas, canvas, bend, still=backdrop)


def test_agreement_everywhere_passes_and_faint_agreement_does_not():
    assert score(6, 6) > 0.9
    assert score(1, 1) < THRESHOLD


def test_a_shared_backdrop_does_not_name_a_different_or_blank_object():
    assert score(-4, 8) < THRESHOLD
    assert score(0, 8) < THRESHOLD


def test_a_shared_picture_does_not_name_a_different_object():
    assert score(8, -4, share=0.65) < THRESHOLD


def test_a_quarter_may_differ_on_skin_but_not_on_a_rigid_face():
    creased = np.random.default_rng(0).normal(0, 1, pairs.NODES).astype("f4")
    turned = np.indices(pairs.NODES[1:], "f4") ** 2 / 50
    assert score(4, -4, share=0.75, bend=creased) > THRESHOLD
    assert score(4, -4, share=0.75, bend=turned) < THRESHOLD


def test_faint_agreement_within_a_label_does_not_vouch_for_a_backdrop():
    assert score(1.2, 8, backdrop=True) < THRESHOLD < score(2.5, 8, backdrop=True)


def test_the_surface_round_a_label_is_enough_unless_it_could_be_a_backdrop():
    assert score(0, 8, loud=True) > THRESHOLD
    assert score(0, 8, loud=True, backdrop=True) < THRESHOLD


def test_a_sliver_of_overlap_is_not_enough():
    odds = np.full((ROWS, COLUMNS), np.nan, np.float32)
    odds[8:12, 10:18] = 8
    canvas = np.ones((pairs.HEIGHT, pairs.WIDTH), "f4")
    assert verdict(odds, canvas, canvas, pairs.NO_BEND, still=False) < THRESHOLD

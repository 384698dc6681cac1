"""Each scene is one that a conveyor shows sooner or later, and has one pass per object."""

from datetime import datetime, timezone
from functools import cache

import cv2
import numpy as np
import pytest

from edge_reid.data.simulate import smooth_noise, surface
from edge_reid.station.watch.frames import Frame
from edge_reid.station.watch.passes import PassFinder

W, H, STEP = 240, 144, 24
RNG = np.random.default_rng(0)
NOISE = RNG.normal(0, 2, (5, H, W, 1)).astype(np.float32)
BLANK = np.full((H, W, 3), 110, np.float32)
WALL = (40 + 8 * smooth_noise(RNG, 20, (W, H)))[..., None] * np.ones(3, np.float32)


@cache
def block(number):
    return cv2.resize(surface("gate", number)[50:350, 70:570, :3], (W, H), interpolation=3) * 0.4


def at(face, x, behind=WALL):
    scene, (start, end) = behind.copy(), np.clip([x, x + face.shape[1]], 0, W)
    scene[:, start:end] = face[:, start - x : end - x]
    return scene


def slide(face, start=W, end=-W - 1, behind=WALL):
    return [at(face, x, behind) for x in range(start, end, STEP if end > start else -STEP)]


def rest(scene=WALL, frames=10):
    return [scene] * frames


def passes(scenes, known=lambda crop: False, say=pytest.fail, finish=True):
    finder, now, found = PassFinder(None, known, say), datetime.now(timezone.utc), []
    for n, scene in enumerate(scenes):
        pixels = np.clip(scene + NOISE[n % 5], 0, 255).astype(np.uint8)
        found += finder.feed(Frame(pixels, n / 30, now))
    return found + list(finder.finish() if finish else [])


def which(crop):
    """The number of the block that is squarely in the crop."""
    for number in range(4):
        if np.corrcoef(crop.ravel(), block(number).ravel())[0, 1] > 0.95:
            return number
    return None


def seen(scenes, **options):
    return [which(found.crops[0]) for found in passes(scenes, **options)]


def test_objects_pass_either_way_and_the_best_frame_is_the_full_one():
    assert seen(rest() + slide(block(0)) + slide(block(1), -W, W + 1) + slide(BLANK)) == [
        0,
        1,
        None,
    ]


def test_three_blocks_with_gaps_narrower_than_the_region_are_three():
    row = [
        at(block(2), x + 624, at(block(1), x + 312, at(block(0), x))) for x in range(W, -900, -24)
    ]
    assert seen(rest() + row) == [0, 1, 2]


@pytest.mark.parametrize("frames", [8, 200])
def test_an_object_that_stops_is_one_pass(frames):
    stop = slide(block(0), W, 0) + rest(block(0), frames) + slide(block(0), 0)
    assert seen(rest() + stop + slide(block(1))) == [0, 1]


def test_an_object_that_trembles_or_is_nudged_where_it_stands_is_one_pass(monkeypatch):
    monkeypatch.setattr("edge_reid.station.watch.passes.ENDLESS", 2)
    trembling = [(block(0) + at(block(0), 1)) / 2, block(0)] * 70
    nudged = 3 * (rest(block(0), 40) + rest(at(block(0), 9), 3))
    assert seen(rest() + slide(block(0), W, 0) + trembling + nudged + slide(block(0), 0)) == [0]


def test_an_object_that_stays_is_reported_before_it_leaves():
    assert seen(rest() + slide(block(0), W, 0) + rest(block(0), 40), finish=False) == [0]


def test_an_object_that_stops_half_way_in_or_shuttles_is_one_pass():
    hesitant = slide(block(0), W, 72) + rest(at(block(0), 72), 50) + slide(block(0), 72, -72)
    assert seen(rest() + hesitant + slide(block(0), -72, 48) + slide(block(0), 48)) == [0]


@pytest.mark.parametrize("gain", [0.5, 1.6])
def test_a_change_of_light_is_no_object(gain):
    relit = WALL * gain
    assert seen(rest() + rest(relit, 50) + slide(block(0), behind=relit)) == [0]


def test_dusk_is_no_object():
    plain = np.full_like(WALL, 90)
    dusk = [plain * gain for gain in np.linspace(1, 0.4, 600)]
    assert seen(dusk + slide(block(0), behind=dusk[-1])) == [0]


def test_an_object_that_is_moving_at_the_start_is_not_lost():
    assert seen(slide(block(0), 48) + rest() + slide(block(1))) == [0, 1]


@pytest.mark.parametrize("known", [True, False])
def test_an_object_that_stands_there_at_the_start_is_not_taken_for_the_backdrop(known):
    dark = np.full_like(WALL, 12)
    scenes = rest(block(0)) + slide(block(0), 0, behind=dark) + rest(dark)
    scenes += slide(block(1), behind=dark) + slide(block(2), behind=dark)
    assert seen(scenes, known=lambda crop: known and which(crop) == 0) == [0, 1, 2]


def test_a_moved_camera_costs_one_false_pass_and_no_object():
    other = WALL[::-1] * 1.7
    scenes = rest() + slide(block(0)) + rest(other, 40)
    for number in (1, 2, 3):
        scenes += slide(block(number), behind=other) + rest(other, 3)
    assert seen(scenes) == [0, None, 1, 2, 3]


def test_a_moving_belt_is_no_object():
    rubber = (20 + 3 * smooth_noise(RNG, 40, (W, H)))[..., None] * np.ones(3, np.float32)
    belt = [np.roll(rubber, -17 * n, axis=1) for n in range(160)]
    for n, x in enumerate(range(W, -W - 1, -STEP)):
        belt[100 + n], belt[130 + n] = (
            at(block(0), x, belt[100 + n]),
            at(block(1), x, belt[130 + n]),
        )
    assert seen(belt) == [0, 1]


def test_something_small_is_no_object_and_earns_one_hint():
    hints = []
    assert seen(rest() + 2 * slide(BLANK[:, :72]), say=hints.append) == []
    assert len(hints) == 1
    assert "--roi" in hints[0]

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_reid.features.windows import (
    BLUR_SIGMA,
    HEIGHT,
    LOG_OFFSET,
    WIDTH,
    contrast,
    window_maps,
)

few = settings(max_examples=15, deadline=None)
levels = st.integers(0, 255)


def noise(seed=0, low=0, high=255):
    return np.random.default_rng(seed).integers(low, high + 1, (HEIGHT, WIDTH, 3), np.uint8)


@st.composite
def photos(draw):
    low, high = sorted([draw(levels), draw(levels)])
    return noise(draw(st.integers(0, 2**32)), low, high)


def plain_window_maps(pixels):
    maps = np.empty((7, 16, 48))
    for row, column in np.ndindex(16, 48):
        window = pixels[8 * row : 8 * row + 16, 8 * column : 8 * column + 16].reshape(-1, 3)
        maps[:, row, column] = [window.mean(), *window.mean(axis=0), *window.std(axis=0)]
    return maps


def plain_contrast(values):
    logs = np.log(values.astype(np.float64) + LOG_OFFSET)
    detail = logs - cv2.GaussianBlur(logs, (0, 0), BLUR_SIGMA, borderType=cv2.BORDER_REFLECT)
    return detail / detail.std()


@few
@given(photos())
def test_maps_equal_a_loop_over_windows(pixels):
    maps = window_maps(pixels)
    assert maps.dtype == np.float32
    np.testing.assert_allclose(maps, plain_window_maps(pixels), rtol=1e-6)


def test_the_widest_spread_does_not_overflow():
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    pixels[::2] = 255
    np.testing.assert_allclose(window_maps(pixels), 127.5, rtol=1e-6)


@few
@given(photos())
def test_a_negative_has_mirrored_means_and_the_same_deviations(pixels):
    maps, negative = window_maps(pixels), window_maps(255 - pixels)
    np.testing.assert_allclose(negative[:4], 255 - maps[:4], atol=1e-4)
    np.testing.assert_array_equal(negative[4:], maps[4:])


def test_a_view_gives_the_maps_of_its_copy():
    view = noise()[::-1, :, ::-1]
    np.testing.assert_array_equal(window_maps(view), window_maps(view.copy()))


@pytest.mark.parametrize(
    "pixels",
    [noise()[1:], noise()[..., 0], noise().transpose(1, 0, 2), noise().astype(np.uint16)],
    ids=["short", "grey", "upright", "16-bit"],
)
def test_other_pixels_are_refused(pixels):
    with pytest.raises(ValueError, match=r"uint8\[128, 384, 3\]"):
        window_maps(pixels)


@few
@given(st.integers(0, 2**32), st.integers(1, 7))
def test_contrast_equals_the_plain_formula(seed, count):
    maps = window_maps(noise(seed))[:count]
    result = contrast(maps)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, [plain_contrast(values) for values in maps], atol=1e-3)


@few
@given(photos())
def test_contrast_has_unit_variance_or_none(pixels):
    for values in contrast(window_maps(pixels)):
        assert not values.any() or values.std() == pytest.approx(1, abs=1e-3)


@few
@given(st.tuples(levels, levels, levels))
def test_a_flat_photo_has_no_deviation_and_no_contrast(color):
    maps = window_maps(np.full((HEIGHT, WIDTH, 3), color, np.uint8))
    assert not maps[4:].any()
    assert not contrast(maps).any()


def test_contrast_ignores_exposure():
    pixels = noise(high=127)
    np.testing.assert_allclose(
        contrast(window_maps(2 * pixels)), contrast(window_maps(pixels)), atol=0.02
    )


def test_contrast_leaves_its_input_alone():
    maps = window_maps(noise())
    contrast(maps)
    np.testing.assert_array_equal(maps, window_maps(noise()))


@pytest.mark.parametrize("shape", [(16, 48), (7, 48, 16), (2, 7, 16, 48)])
def test_other_maps_are_refused(shape):
    with pytest.raises(ValueError, match=r"\[C, 16, 48\]"):
        contrast(np.ones(shape, np.float32))

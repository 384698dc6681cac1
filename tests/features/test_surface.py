import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_reid.features import pairs, points, sampling, surface
from edge_reid.features.photo import Photo
from edge_reid.features.ranking import ranks
from edge_reid.features.texture import has_texture


def packed(source):
    out = np.empty((source.shape[0] - 1, source.shape[1] - 1), np.uint32)
    sampling.pack_corners(source, out)
    return out


@pytest.mark.parametrize("taps", [surface.FINE, surface.SHADING, points.SURROUND])
@pytest.mark.parametrize("shape", [(145, 242), (3, 5), (33, 1)])
def test_blur_equals_opencvs(taps, shape):
    source = np.random.default_rng(0).standard_normal(shape, np.float32)
    kernel = np.array(taps)
    expected = cv2.sepFilter2D(source, -1, kernel, kernel, borderType=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(surface.blur(source, taps), expected, atol=1e-5)


@settings(deadline=None)
@given(
    st.lists(st.floats(0, 2.0**20, width=32, allow_subnormal=False), max_size=200),
    st.integers(0, 250),
)
def test_ranks_are_the_largest_values_to_within_one_percent(values, most):
    values = np.abs(np.array(values, np.float32))
    order = ranks(values, most)
    assert len(set(order)) == min(most, len(values))
    np.testing.assert_allclose(values[order], np.sort(values)[::-1][:most], rtol=0.01)


def test_sampling_is_bilinear_and_zero_only_outside():
    rng = np.random.default_rng(0)
    source = rng.uniform(-3, 3, (20, 30)).astype(np.float32)
    xs, ys = rng.uniform(-5, 35, (2, 2000)).astype(np.float32)
    xs[:3] = np.nan, np.inf, -1e30
    sampling.sample(packed(source), xs, ys, out := np.empty_like(xs))
    inside = (xs >= 0) & (xs < 29) & (ys >= 0) & (ys < 19)
    assert ((out != 0) == inside).all()
    x, y = xs[inside], ys[inside]
    left, top, fx, fy = x.astype(int), y.astype(int), x % 1, y % 1
    upper, lower = (source[r, left] * (1 - fx) + source[r, left + 1] * fx for r in (top, top + 1))
    np.testing.assert_allclose(out[inside], upper * (1 - fy) + lower * fy, atol=0.02)


def test_warp_equals_opencvs():
    source = surface.blur(
        np.random.default_rng(0).standard_normal((145, 242), np.float32), surface.FINE
    )
    pose = np.array([[0.9, 0.1, 9], [-0.1, 0.8, 20], [2e-4, 1e-4, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpPerspective(source, pose, (pairs.WIDTH, pairs.HEIGHT), flags=flags)
    drawn = pairs.warp(packed(source), pose, pairs.NO_BEND)
    assert (drawn != 0).mean() > 0.9
    assert np.abs(drawn - expected)[drawn != 0].max() < 0.05


def test_points_move_with_the_surface_whatever_the_exposure(photo):
    pixels = Photo(photo(0)).pixels
    first, second = Photo(pixels[:, :-40].copy()), Photo(pixels[:, 40:] // 3)
    shift = 40 * first.log.shape[1] / first.pixels.shape[1]
    gaps = np.linalg.norm(first.points[:, None] - (shift, 0) - second.points, axis=2).min(axis=1)
    assert np.mean(gaps < 0.7) > 0.65


def test_a_turned_frame_cuts_the_patches_of_the_unturned_photo(photo):
    upright = Photo(photo(0))
    turned = points.patch_maps(np.ascontiguousarray(np.rot90(upright.log, -1)))
    x, y = upright.points[:50].T
    moved = np.column_stack([len(upright.log) - 1 - y, x])
    before = points.cut_patches(
        upright.patch_maps.samples, upright.points[:50], points.patch_frame()
    )
    after = points.cut_patches(turned.samples, moved, points.patch_frame(np.pi / 2))
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("shape", [(16, 16), (16, 5000), (5000, 16), (77, 128)])
@pytest.mark.parametrize("kind", ["black", "white", "noise", "checks"])
def test_any_photo_gives_finite_features(shape, kind):
    checks = np.indices(shape).sum(axis=0) % 2 * 255
    noise = np.random.default_rng(0).integers(0, 256, shape)
    grey = {"black": 0 * checks, "white": 0 * checks + 255, "noise": noise, "checks": checks}[kind]
    photo = Photo(grey.astype(np.uint8))
    patches = points.cut_patches(photo.patch_maps.samples, photo.points, points.patch_frame())
    assert np.isfinite(patches).all()
    assert np.isfinite(photo.canvas).all()
    assert (np.abs(photo.offsets) <= np.array(photo.log.shape[::-1]) / 2).all()


def test_sensor_noise_is_not_texture_but_a_dim_surface_is(photo):
    noise = np.random.default_rng(0).normal(0, 6, (288, 480))
    assert not has_texture((100 + noise).astype(np.uint8))
    assert has_texture(Photo(photo(0)).grey // 5)

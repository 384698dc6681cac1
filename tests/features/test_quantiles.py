import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.references import plain_quantiles
from edge_reid.features.quantiles import column_quantiles


@pytest.mark.parametrize("bands", [1, 16])
def test_quantiles_are_numpys(bands):
    grey = np.random.default_rng(0).integers(0, 256, (128, 384), np.uint8)
    np.testing.assert_allclose(
        column_quantiles(grey, bands), plain_quantiles(grey, bands), atol=1e-3
    )


@settings(deadline=None)
@given(arrays(np.uint8, st.tuples(st.integers(2, 300), st.integers(1, 70))))
def test_so_they_are_at_any_size_and_with_ties(grey):
    np.testing.assert_allclose(column_quantiles(grey), plain_quantiles(grey), atol=1e-3)


@pytest.mark.parametrize(("shape", "bands"), [((10, 4), 3), ((4, 4), 4), ((4,), 1)])
def test_a_shape_that_the_kernel_would_misread_is_refused(shape, bands):
    with pytest.raises(ValueError, match="band"):
        column_quantiles(np.zeros(shape, np.uint8), bands)

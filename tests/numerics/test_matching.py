import numpy as np
import pytest
from pytest import approx

from pybridge.numerics.matching import nearest


@pytest.mark.parametrize("n", [5, 6, 50, 9000])
def test_matching_finds_the_five_nearest(n):
    random = np.random.default_rng(n)
    predicted, wanted = (random.standard_t(3, (3, k)).astype(np.float32) for k in (2 * n, 300))
    rows = np.arange(0, 2 * n, 2)
    order, _, first = nearest(predicted, rows, wanted, 5)
    distance = np.abs(predicted[:, None, rows] - wanted[..., None])
    found = np.take_along_axis(distance, order[first[..., None] + np.arange(5)], axis=2)
    assert np.sort(found) == approx(np.sort(distance)[..., :5], abs=1e-4)

import numpy as np
import pytest
from pytest import approx

from pybridge.numerics.concordance import auc, harrell


@pytest.mark.parametrize("seed", range(5))
def test_concordance_counts_every_pair(seed):
    random = np.random.default_rng(seed)
    eta, time, event = (random.integers(0, top, 120) * 1.0 for top in (9, 12, 2))
    wins, weights = (1 + np.sign(eta[:, None] - eta)) / 2, random.random(120)
    outlived = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    assert harrell(eta, time, event) == approx(wins[outlived & (event[:, None] == 1)].mean())
    pairs = np.outer(weights * event, weights * (1 - event))
    assert auc(eta, event, weights) == approx((wins * pairs).sum() / pairs.sum())

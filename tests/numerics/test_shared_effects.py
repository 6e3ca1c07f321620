import numpy as np
import pytest
from pytest import approx
from scipy.integrate import quad
from scipy.special import log_expit
from scipy.stats import norm

from pybridge.numerics.shared_effects import _trapezoid


@pytest.mark.parametrize("sd", [0.1, 1, 3, 10])
@pytest.mark.parametrize("stays", [0, 3, 20])
def test_the_integral_matches_adaptive_quadrature(sd, stays):
    def log_chance(u):
        return stays * log_expit(2 - sd * u) + log_expit(sd * u - 2)

    nodes, log_weights = _trapezoid(sd)
    exact = quad(lambda u: np.exp(log_chance(u)) * norm.pdf(u), -12, 12, epsabs=0, points=[0])[0]
    assert np.exp(log_chance(nodes) + log_weights).sum() == approx(exact, rel=1e-6, abs=0)

"""Logistic regression with a normal random intercept, by adaptive Gauss-Hermite quadrature."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from pybridge.numerics.families import BINOMIAL
from pybridge.numerics.linalg import Array

NODES, FINE_NODES = 30, 100
WIDE = 2.0  # The intercept's SD beyond which the fine rule is needed: at 6, the other errs by 0.3%.


class MixedLogistic:
    """logit P(y = 1 | b) = x'β + τb, with b standard normal. The parameters are (β, τ)."""

    def __init__(self, x: Array, y: Array, observed: Array, subject: Array, offset: Array) -> None:
        self.x, self.y, self.subject, self.offset = x, np.where(observed, y, 0.0), subject, offset
        self.totals = csr_array((observed * 1.0, (subject, np.arange(len(y)))))
        self.mode = np.zeros(self.totals.shape[0])
        self.use_nodes(NODES)

    def use_nodes(self, count: int) -> None:
        self.nodes, weights = np.polynomial.hermite_e.hermegauss(count)
        self.log_weights = np.log(weights / np.sqrt(2 * np.pi)) + self.nodes**2 / 2

    def deviance(self, parameters: Array) -> tuple[float, Array]:
        """The score is the posterior mean of the score given b."""
        log_likelihood, posterior, b, mean = self._integrate(parameters)
        residual = posterior * (self.y[:, None] - mean)
        by_beta = self.x @ (residual.sum(axis=1) * self.totals.sum(axis=0))
        return -2 * log_likelihood, -2 * np.append(
            by_beta, (self.totals @ np.vecdot(residual, b)).sum()
        )

    def expected(self, parameters: Array) -> Array:
        """Each row's mean, given the subject's observed outcomes."""
        _, posterior, _, mean = self._integrate(parameters)
        return np.vecdot(posterior, mean)

    def _integrate(self, parameters: Array) -> tuple[float, Array, Array, Array]:
        """The log-likelihood; and for each row and node its posterior weight, b and the mean."""
        eta, tau = parameters[:-1] @ self.x + self.offset, parameters[-1]
        for _ in range(100):
            mean = BINOMIAL.mean(eta + tau * self.mode[self.subject])
            curvature = 1 + tau**2 * (self.totals @ (mean * (1 - mean)))
            step = (tau * (self.totals @ (self.y - mean)) - self.mode) / curvature
            self.mode = self.mode + step / np.maximum(1, np.abs(tau * step))
            if np.abs(step).max() < 1e-6:
                break
        nodes = self.mode[:, None] + self.nodes / np.sqrt(curvature)[:, None]
        b = nodes[self.subject]
        mean, terms = BINOMIAL.evaluate(self.y[:, None], eta[:, None] + tau * b)
        log_joint = self.totals @ terms - nodes**2 / 2 + self.log_weights
        peak = log_joint.max(axis=1, keepdims=True)
        joint = np.exp(log_joint - peak)
        total = joint.sum(axis=1, keepdims=True)
        return (
            (np.log(total) + peak).sum() - np.log(curvature).sum() / 2,
            (joint / total)[self.subject],
            b,
            mean,
        )

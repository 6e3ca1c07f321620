"""A linear mixed model and a logistic hazard of dropout that share their random effects."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from pybridge.numerics.families import BINOMIAL
from pybridge.numerics.linalg import Array, apply

_REACH = 7.0  # standard deviations
_NORMAL_STEP = 0.5  # standard deviations
_LOGISTIC_STEP = 0.5  # log-odds


def _trapezoid(sd: float) -> tuple[Array, Array]:
    """Standard normal nodes and log weights, for logistic curves in `sd` times the node.

    The rule is exact to about 1e-9 if its step resolves both the density and those curves. A step
    that ignores `sd` leaves ripples in the likelihood, which pass for maxima.
    """
    step = 1 / np.hypot(1 / _NORMAL_STEP, sd / _LOGISTIC_STEP)
    count = np.ceil(_REACH / step)
    nodes = step * np.arange(-count, count + 1)
    return nodes, np.log(step / np.sqrt(2 * np.pi)) - nodes**2 / 2


class SharedEffects:
    """y = x'β + z'Lu + σe and logit P(leave) = s'α + λ'u, with u standard normal.

    θ is (β, L's lower triangle, log σ, α, λ). Given a subject's outcomes u is normal, and dropout
    depends on it through λ'u alone, so one integral serves any number of random effects.
    `subject` goes with the columns of x and z, and `at_risk` with those of s.
    """

    def __init__(
        self, x: Array, y: Array, z: Array, subject: Array, s: Array, left: Array, at_risk: Array
    ) -> None:
        self.x, self.y, self.z, self.subject = x, y, z, subject
        self.s, self.left, self.at_risk = s, left[:, None], at_risk
        self.lower = np.tril_indices(len(z))
        self.edges = np.cumsum([len(x), len(self.lower[0]), 1, len(s)])
        self.by_subject, self.by_risk = (
            csr_array(
                (np.ones(len(who)), (who, np.arange(len(who)))), (subject.max() + 1, len(who))
            )
            for who in (subject, at_risk)
        )
        self.a = np.stack([self.by_subject @ (z * one).T for one in z], axis=1)  # Z'Z

    def unpack(self, theta: Array) -> tuple[Array, Array, float, Array, Array]:
        beta, triangle, log_sigma, alpha, link = np.split(theta, self.edges)
        root = np.zeros((len(self.z), len(self.z)))
        root[self.lower] = triangle
        return beta, root, np.exp(log_sigma[0]), alpha, link

    def deviance(self, theta: Array) -> tuple[float, Array]:
        """The score is the posterior mean of the score given u, which needs two moments of u."""
        beta, root, sigma, alpha, link = self.unpack(theta)
        residual = self.y - beta @ self.x
        c, square = self.by_subject @ (self.z * residual).T, root.T @ self.a @ root
        precision = np.eye(len(root)) + square / sigma**2
        variance = np.linalg.inv(precision)
        mean, lever = apply(variance, c @ root) / sigma**2, variance @ link
        value = np.linalg.slogdet(precision)[1].sum() + len(residual) * np.log(2 * np.pi * sigma**2)
        value += (residual @ residual - (mean * (c @ root)).sum()) / sigma**2
        dropout, by_alpha, first, second = self._dropout(alpha, mean @ link, lever @ link)
        by_link = first @ mean + second @ lever
        mean = mean + lever * first[:, None]
        moment = variance + mean[:, None] * mean[..., None]
        moment += (second - first**2)[:, None, None] * lever[:, None] * lever[..., None]
        by_beta = self.x @ (residual - (self.z * (mean @ root.T)[self.subject].T).sum(axis=0))
        by_root = c.T @ mean - (self.a @ root @ moment).sum(axis=0)
        left_over = residual @ residual - 2 * (mean * (c @ root)).sum() + (square * moment).sum()
        normal = np.r_[by_beta, by_root[self.lower], left_over - len(residual) * sigma**2]
        return value - 2 * dropout, -2 * np.r_[normal / sigma**2, by_alpha, by_link]

    def _dropout(
        self, alpha: Array, mean: Array, variance: Array
    ) -> tuple[float, Array, Array, Array]:
        """log E f(t) for t = λ'u; its gradient in α; and by subject E f'/E f and E f''/E f."""
        sd = np.sqrt(np.abs(variance))
        nodes, log_weights = _trapezoid(np.nan_to_num(sd.max()))
        t = mean[:, None] + sd[:, None] * nodes
        chance, terms = BINOMIAL.evaluate(self.left, (alpha @ self.s)[:, None] + t[self.at_risk])
        joint = self.by_risk @ terms + log_weights
        peak = joint.max(axis=1, keepdims=True)
        posterior = np.exp(joint - peak)
        total = posterior.sum(axis=1, keepdims=True)
        posterior /= total
        slope = self.by_risk @ (self.left - chance)
        return (
            (np.log(total) + peak).sum(),
            self.s @ np.vecdot(posterior[self.at_risk], self.left - chance),
            np.vecdot(posterior, slope),
            np.vecdot(posterior, slope**2 - self.by_risk @ (chance * (1 - chance))),
        )

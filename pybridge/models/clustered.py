"""One data set of repeated measures, set up for its likelihood on a scale free of units."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from pybridge.design.panel import require_planned, subjects_of, visits_of
from pybridge.errors import DataError, ModelError
from pybridge.formula.formula import parse_formula
from pybridge.formula.matrix import ModelMatrix
from pybridge.models.repeated import GEE, MMRM, Mixed, Repeated
from pybridge.models.sample import Sample
from pybridge.numerics.correlated import Correlated, Marginal, RandomEffects
from pybridge.numerics.descent import TOO_COMPLEX, minimise
from pybridge.numerics.linalg import Array
from pybridge.numerics.mixed_logistic import FINE_NODES, WIDE, MixedLogistic
from pybridge.numerics.regression import Basis, estimate, orthonormal
from pybridge.numerics.structures import MARGINAL, random_effects
from pybridge.text import counted, listed

_FAMILIES = {
    GEE: ("gaussian", "binomial", "poisson"),
    Mixed: ("gaussian", "binomial"),
    MMRM: ("gaussian",),
}
_FREE_FORM = ("unstructured", "common_variance")  # with a correlation for each pair of visits
_FLAT = 1e-3  # information, where a single observation gives about 1


@dataclass(frozen=True, eq=False)
class Clusters:
    """For each row of a sample, its subject and visit."""

    model: Repeated
    subject: Array
    visit: Array | None
    visits: tuple[str, ...]
    random: ModelMatrix | None

    @staticmethod
    def of(sample: Sample, model: Repeated, draw: int = 0) -> Clusters:
        if type(model) not in _FAMILIES:
            raise DataError("model is a pb.GEE, a pb.Mixed or a pb.MMRM.")
        table, regression = sample.table, sample.regression
        if regression.family not in _FAMILIES[type(model)] or regression.formula.pair:
            raise DataError(
                f"{type(model).__name__} takes the families "
                f"{listed(_FAMILIES[type(model)], quote='')}, with one row for each outcome."
            )
        rows = sample.used(range(draw, draw + 1))
        subject, visit, names = subjects_of(table, model.id), None, tuple[str, ...]()
        if model.time is not None:
            subject, visit, names = visits_of(table, model.id, model.time)
            visit = visit[rows]
            if "ar1" not in astuple(model):  # whose lags count the visits between
                present, visit = np.unique(visit, return_inverse=True)
                names = tuple(names[j] for j in present)
            if isinstance(model, MMRM) or (
                isinstance(model, GEE) and model.correlation in ("ar1", "unstructured")
            ):
                require_planned(names, model.time)
        subject = np.unique(subject[rows], return_inverse=True)[1]
        if not 2 < subject.max() + 1 < len(subject) + isinstance(model, GEE):
            raise ModelError(
                f"'{model.id}' must have several subjects, and some with more than one usable row."
            )
        random = (
            ModelMatrix(parse_formula(model.random, table, one_sided=True))
            if isinstance(model, Mixed)
            else None
        )
        if random is not None and not random.names:
            raise DataError("A mixed model needs a random effect.")
        if random is not None and regression.family == "binomial" and random.formula.terms:
            raise DataError('A logistic mixed model takes a random intercept only: random="~ 1".')
        return Clusters(model, subject, visit, names, random)

    @property
    def count(self) -> int:
        return int(self.subject.max()) + 1


class Standardised:
    """Orthonormal terms, and a continuous outcome as its residual in SDs.

    On this scale the coefficients are β; `coefficients` and `jacobian` lead back from it.
    """

    def __init__(self, sample: Sample, clusters: Clusters, draw: int) -> None:
        self.sample, self.clusters, self.draws = sample, clusters, range(draw, draw + 1)
        self.problem = problem = sample.problem(self.draws)
        self.observed = ~np.isnan(problem.y[0])
        seen = problem if self.observed.all() else problem.take(self.observed)
        self.basis: Basis = orthonormal(seen.x)
        self.x = (
            self.basis.to_coefficients.T @ problem.x[0, self.basis.kept]
            if seen is not problem
            else self.basis.z[0]
        )
        self.offset = np.zeros(len(self.observed)) if problem.offset is None else problem.offset[0]
        self.y, self.scale, self.origin = problem.y[0], 1.0, np.zeros(len(self.x))
        if problem.family.discrete:
            plain = estimate(seen)
            if plain.separating.any():
                names = np.array(sample.matrix.names)[plain.separating[0]]
                raise ModelError(
                    f"Separation: {listed(names)} predicts the outcome perfectly in some rows. "
                    "Merge levels, or leave it out."
                )
            self.start = self.basis.to_theta @ plain.coefficients[0, self.basis.kept]
        else:
            y = np.where(self.observed, self.y - self.offset, 0.0)
            self.origin = self.x @ y / self.observed.sum()
            y = (y - self.origin @ self.x) * self.observed
            self.scale = float(np.sqrt(y @ y / self.observed.sum()))
            if not self.scale > 1e-13 * np.abs(self.origin).max():
                raise ModelError(
                    "The predictors determine the outcome exactly, so there is no error to "
                    "estimate."
                )
            self.y, self.offset, self.start = y / self.scale, 0 * self.offset, 0 * self.origin

    @cached_property
    def jacobian(self) -> Array:
        """(all terms, estimable terms); NaN in the rows of aliased terms."""
        full = np.full((self.problem.x.shape[1], len(self.x)), np.nan)
        full[self.basis.kept] = self.scale * self.basis.to_coefficients
        return full

    def coefficients(self, beta: Array) -> Array:
        return self.jacobian @ (beta + self.origin / self.scale)

    @cached_property
    def z(self) -> Array:
        assert self.clusters.random is not None
        z = self.clusters.random.build(self.sample.lookup(self.draws), 1, len(self.sample.rows))
        z = z[..., np.searchsorted(self.sample.rows, self.sample.used(self.draws))]
        if not np.isfinite(z).all():
            raise DataError(
                "A random-effects term has missing values; put its columns in the formula too."
            )
        return z

    @cached_property
    def random_basis(self) -> Basis:
        basis = orthonormal(self.z)
        if len(basis.kept) < self.z.shape[1] or np.bincount(
            self.clusters.subject, self.observed
        ).max() <= len(basis.kept):
            raise ModelError(
                "There are too few observations of each subject for so many random effects."
            )
        return basis

    @cached_property
    def normal(self) -> Correlated:
        clusters, model = self.clusters, self.clusters.model
        shared = np.vstack([self.x, self.y]) * self.observed, self.observed, clusters.subject
        if not isinstance(model, MMRM):
            return RandomEffects(*shared, random_effects(self.z.shape[1]), self.random_basis.z[0])
        assert clusters.visit is not None
        size = len(clusters.visits)
        for j, name in enumerate(clusters.visits):
            values = self.problem.y[0, self.observed & (clusters.visit == j)]
            if len(values) > 1 and values.min() == values.max():
                raise ModelError(
                    f"The outcome is constant at visit {name}, as a change from baseline is at "
                    "baseline. Leave that visit out."
                )
        normal = Marginal(*shared, MARGINAL[model.covariance](size), clusters.visit, size)
        if model.covariance in _FREE_FORM and not normal.pairs.any(axis=0).all():
            first, second = np.argwhere(~normal.pairs.any(axis=0))[0]
            raise ModelError(
                f"No subject is observed at both visits {clusters.visits[first]} and "
                f"{clusters.visits[second]}. Choose the covariance ar1 or compound_symmetry."
            )
        return normal

    @cached_property
    def logistic(self) -> tuple[MixedLogistic, Array]:
        """The model and its estimates."""
        if not np.isin(self.y[self.observed], (0, 1)).all():
            raise DataError("A logistic mixed model needs an outcome with two values.")
        model = MixedLogistic(self.x, self.y, self.observed, self.clusters.subject, self.offset)
        found = minimise(model.deviance, np.append(1.2 * self.start, 1.0), TOO_COMPLEX)
        if abs(found[-1]) > WIDE:
            model.use_nodes(FINE_NODES)
            found = minimise(model.deviance, found, TOO_COMPLEX)
        found[-1] = abs(found[-1])
        if found[-1] > 6:
            raise ModelError(
                "The outcome hardly varies within subjects, so the random intercept cannot be "
                "estimated accurately. Use GEE."
            )
        return model, found

    def uncertainty(self, theta: Array, reml: bool) -> Array:
        """R, with R'R the covariance of θ. A variance on its boundary counts as known."""
        sizes, axes = np.linalg.eigh(self.normal.information(theta, reml))
        model, visit = self.clusters.model, self.clusters.visit
        free_form = isinstance(model, MMRM) and model.covariance in _FREE_FORM
        if free_form and visit is not None and sizes[0] < _FLAT:
            counts = np.bincount(visit, self.observed)
            raise ModelError(
                f"The data do not determine the covariance at visit "
                f"{self.clusters.visits[counts.argmin()]}, which has "
                f"{counted(int(counts.min()), 'observed value')}. Leave that visit out, or choose "
                "the covariance ar1 or compound_symmetry."
            )
        firm = sizes > 1e-6
        return (axes[:, firm] / np.sqrt(sizes[firm])).T

    def variance_components(self, theta: Array) -> dict[str, float]:
        """Standard deviations and correlations, in the data's units."""
        matrix, model = self.normal.matrix(theta) * self.scale**2, self.clusters.model
        if isinstance(model, MMRM):
            names, residual = list(self.clusters.visits), {}
        else:
            assert self.clusters.random is not None
            back = self.random_basis.to_coefficients
            names, residual = self.clusters.random.names, {"sd(residual)": np.sqrt(matrix[-1, -1])}
            matrix = back @ matrix[:-1, :-1] @ back.T
        sd = np.sqrt(np.diagonal(matrix))
        deviations = {f"sd({name})": value for name, value in zip(names, sd, strict=True)}
        correlations = {
            f"cor({names[i]}, {names[j]})": matrix[i, j] / max(sd[i] * sd[j], 1e-300)
            for i, j in combinations(range(len(names)), 2)
        }
        if isinstance(model, MMRM) and model.covariance != "unstructured":
            deviations = {"sd": sd[0]}
            if model.covariance != "common_variance":
                correlations = {"cor": matrix[0, 1] / sd[0] ** 2}
        return deviations | correlations | residual

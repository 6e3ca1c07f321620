"""One data set of repeated measures, set up for its likelihood on a scale free of units."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from pybridge.design.schedule import require_planned
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, ModelError
from pybridge.formula.formula import parse_formula
from pybridge.formula.matrix import ModelMatrix
from pybridge.models.repeated import GEE, MMRM, Mixed, Repeated
from pybridge.models.sample import Sample
from pybridge.numerics.correlated import Correlated, Marginal, RandomEffects
from pybridge.numerics.descent import TOO_COMPLEX, minimise
from pybridge.numerics.families import BINOMIAL, GAUSSIAN, POISSON
from pybridge.numerics.linalg import Array
from pybridge.numerics.mixed_logistic import FINE_NODES, WIDE, MixedLogistic
from pybridge.numerics.regression import Basis, estimate, orthonormal
from pybridge.numerics.structures import MARGINAL, random_effects
from pybridge.text import counted, listed

_FAMILIES = {
    GEE: (GAUSSIAN, BINOMIAL, POISSON),
    Mixed: (GAUSSIAN, BINOMIAL),
    MMRM: (GAUSSIAN,),
}
_FREE_FORM = ("unstructured", "common_variance")  # with a correlation for each pair of visits
_WIDEST = 6  # the SD of a logistic model's random intercept
_FLAT = 1e-3  # information, where a single observation gives about 1


@dataclass(frozen=True, eq=False)
class Subjects:
    """For each row of a sample, its subject and visit."""

    model: Repeated
    subject: Array
    visit: Array | None
    visits: tuple[str, ...]
    random: ModelMatrix | None

    @staticmethod
    def of(sample: Sample, draw: int = 0) -> Subjects:
        regression, design = sample.regression, sample.design
        model = regression.model
        assert model is not None
        families = _FAMILIES[type(model)]
        if regression.family not in families or regression.formula.pair:
            raise DataError(
                f"{type(model).__name__} takes the families {listed(families, quote='')}, with "
                "one row for each outcome."
            )
        rows = sample.used(range(draw, draw + 1))
        subject = np.unique(design.subject[rows], return_inverse=True)[1]
        visit, names = _visits(design, model, rows)
        count = subject.max() + 1
        # GEE's sandwich serves single rows too; a variance between subjects needs repeats.
        if count < 3 or (count == len(subject) and not isinstance(model, GEE)):
            raise ModelError(
                f"'{model.id}' must have several subjects, and some with more than one usable row."
            )
        random = _random_effects(sample, model) if isinstance(model, Mixed) else None
        return Subjects(model, subject, visit, names, random)

    @property
    def count(self) -> int:
        return int(self.subject.max()) + 1


def _visits(
    design: StudyDesign, model: Repeated, rows: Array
) -> tuple[Array | None, tuple[str, ...]]:
    if model.time is None:
        return None, ()
    visit = design.visit[rows]
    names = design.visits
    if model.structure != "ar1":  # whose lags count the visits between
        present, visit = np.unique(visit, return_inverse=True)
        names = tuple(names[j] for j in present)
    if isinstance(model, MMRM) or model.structure in ("ar1", "unstructured"):
        require_planned(names, model.time)
    return visit, names


def _random_effects(sample: Sample, model: Mixed) -> ModelMatrix:
    random = ModelMatrix(parse_formula(model.random, sample.table, one_sided=True))
    if not random.parameters:
        raise DataError("A mixed model needs a random effect.")
    if sample.regression.family is BINOMIAL and random.formula.terms:
        raise DataError('A logistic mixed model takes a random intercept only: random="~ 1".')
    return random


class Standardised:
    """Orthonormal terms, and a continuous outcome as its residual in SDs.

    On this scale the coefficients are β; `coefficients` and `jacobian` lead back from it.
    """

    def __init__(self, sample: Sample, subjects: Subjects | None = None, draw: int = 0) -> None:
        self.sample = sample
        self.subjects = subjects or Subjects.of(sample, draw)
        self.draws = range(draw, draw + 1)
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
        self.y = problem.y[0]
        self.scale = 1.0
        self.origin = np.zeros(len(self.x))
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
            self.y = y / self.scale
            self.offset = np.zeros(len(y))
            self.start = np.zeros(len(self.x))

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
        assert self.subjects.random is not None
        z = self.subjects.random.build(self.sample.lookup(self.draws), 1, len(self.sample.rows))
        z = z[..., np.searchsorted(self.sample.rows, self.sample.used(self.draws))]
        if not np.isfinite(z).all():
            raise DataError(
                "A random-effects term has missing values; put its columns in the formula too."
            )
        return z

    @cached_property
    def random_basis(self) -> Basis:
        basis = orthonormal(self.z)
        most_visits = np.bincount(self.subjects.subject, self.observed).max()
        if len(basis.kept) < self.z.shape[1] or most_visits <= len(basis.kept):
            raise ModelError(
                "There are too few observations of each subject for so many random effects."
            )
        return basis

    @cached_property
    def normal(self) -> Correlated:
        subjects, model = self.subjects, self.subjects.model
        shared = np.vstack([self.x, self.y]) * self.observed, self.observed, subjects.subject
        if not isinstance(model, MMRM):
            return RandomEffects(*shared, random_effects(self.z.shape[1]), self.random_basis.z[0])
        assert subjects.visit is not None
        size = len(subjects.visits)
        for j, name in enumerate(subjects.visits):
            values = self.problem.y[0, self.observed & (subjects.visit == j)]
            if len(values) > 1 and values.min() == values.max():
                raise ModelError(
                    f"The outcome is constant at visit {name}, as a change from baseline is at "
                    "baseline. Leave that visit out."
                )
        normal = Marginal(*shared, MARGINAL[model.covariance](size), subjects.visit, size)
        if model.covariance in _FREE_FORM and not normal.pairs.any(axis=0).all():
            first, second = np.argwhere(~normal.pairs.any(axis=0))[0]
            raise ModelError(
                f"No subject is observed at both visits {subjects.visits[first]} and "
                f"{subjects.visits[second]}. Choose the covariance ar1 or compound_symmetry."
            )
        return normal

    @cached_property
    def logistic(self) -> tuple[MixedLogistic, Array]:
        """The model and its estimates."""
        if not np.isin(self.y[self.observed], (0, 1)).all():
            raise DataError("A logistic mixed model needs an outcome with two values.")
        model = MixedLogistic(self.x, self.y, self.observed, self.subjects.subject, self.offset)
        found = minimise(model.deviance, np.append(1.2 * self.start, 1.0), TOO_COMPLEX)
        if abs(found[-1]) > WIDE:
            model.use_nodes(FINE_NODES)
            found = minimise(model.deviance, found, TOO_COMPLEX)
        found[-1] = abs(found[-1])
        if found[-1] > _WIDEST:
            raise ModelError(
                "The outcome hardly varies within subjects, so the random intercept cannot be "
                "estimated accurately. Use GEE."
            )
        return model, found

    def uncertainty(self, theta: Array, reml: bool) -> Array:
        """R, with R'R the covariance of θ. A variance on its boundary counts as known."""
        sizes, axes = np.linalg.eigh(self.normal.information(theta, reml))
        model, visit = self.subjects.model, self.subjects.visit
        free_form = isinstance(model, MMRM) and model.covariance in _FREE_FORM
        if free_form and visit is not None and sizes[0] < _FLAT:
            counts = np.bincount(visit, self.observed)
            raise ModelError(
                f"The data do not determine the covariance at visit "
                f"{self.subjects.visits[counts.argmin()]}, which has "
                f"{counted(int(counts.min()), 'observed value')}. Leave that visit out, or choose "
                "the covariance ar1 or compound_symmetry."
            )
        firm = sizes > 1e-6
        return (axes[:, firm] / np.sqrt(sizes[firm])).T

    def variance_components(self, theta: Array) -> dict[str, float]:
        """Standard deviations and correlations, in the data's units."""
        matrix = self.normal.matrix(theta) * self.scale**2
        model = self.subjects.model
        if isinstance(model, MMRM):
            names = list(self.subjects.visits)
            residual = {}
        else:
            assert self.subjects.random is not None
            back = self.random_basis.to_coefficients
            names = self.subjects.random.names
            residual = {"sd(residual)": np.sqrt(matrix[-1, -1])}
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

"""The latent logistic variable behind each imputed value of a binary or ordinal column.

Drawing the regression's parameters given a completed data set, and then the latent value given the
imputed level, are two steps of a Gibbs sampler. So the latent values are draws under MAR that
reproduce the imputations exactly, and adding delta to them adds it to the log-odds.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import logit

from pybridge.data.columns import Column
from pybridge.formula.formula import Formula
from pybridge.formula.matrix import ModelMatrix
from pybridge.imputation.engine.layout import SLOPE_SD
from pybridge.imputation.imputations import Imputations
from pybridge.numerics.categorical import Ordinal
from pybridge.numerics.linalg import Array
from pybridge.numerics.newton import maximise, with_prior
from pybridge.parallel import batches

_BATCH_CELLS = 500_000
_PSEUDO_ROWS = 0.1  # at each level
_NEAR_CERTAIN = 1e-15  # keeps the logit of a probability finite


def latent_margins(imputed: Imputations, column: Column, formula: Formula) -> Array:
    """(m, thresholds, missing values): how far each latent value lies above each threshold."""
    random = np.random.default_rng([imputed.seed or 0, *column.name.encode()])
    plan = imputed.plan
    levels = len(column.support)
    margins = np.zeros((imputed.m, levels - 1, len(column.missing_rows)))
    # Another program is taken to have used every column, as mice and Stata usually do.
    known = imputed.table.choose(None)[0] if plan.imported else plan.columns
    left_out = {name for step in plan.steps if step.column == column.name for name in step.left_out}
    names = [name for name in dict.fromkeys([*known, *formula.columns]) if name not in left_out]
    width = sum(other.width for other in imputed.table.columns(names))
    for draws in batches(imputed.m, _BATCH_CELLS // (width * imputed.table.rows)):
        values = imputed.stack(column.name, draws)
        for x, rows, cells, owner in _regressions(imputed, column, names, formula, draws):
            own = values[:, rows]
            theta = _draw(x, own, column.support, random)
            below = Ordinal.probabilities(theta, x[..., owner]).cumsum(axis=1)[:, :-1]
            level = np.searchsorted(column.support, own[:, owner]).clip(max=levels - 1)[:, None]
            margins[draws.start : draws.stop, :, cells] = _margins(below, level, random)
    return margins


def _margins(below: Array, level: Array, random: np.random.Generator) -> Array:
    """Of a latent value drawn within its level. `below` has each threshold's cumulative chance."""
    ends = np.insert(below, [0, below.shape[1]], [[0], [1]], axis=1)
    low, high = (np.take_along_axis(ends, level + k, axis=1) for k in (0, 1))
    uniform = low + random.random(low.shape) * (high - low)
    latent, thresholds = (logit(p.clip(_NEAR_CERTAIN, 1 - _NEAR_CERTAIN)) for p in (uniform, below))
    gap = np.abs(latent - thresholds)
    # The sign comes from the level, so that rounding cannot change an imputation at delta 0.
    above = level > np.arange(below.shape[1])[:, None]
    return np.where(above, gap + 1e-300, -gap)


def _regressions(
    imputed: Imputations, column: Column, names: list[str], formula: Formula, draws: range
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """For each group and visit: its design and rows; its missing values, and the row of each.

    A subject is one row, with the other visits as predictors. Without subjects there is one visit.
    """
    table = imputed.table
    plan = imputed.plan
    sets = len(draws)
    visits = table.frame[plan.time].nunique() if plan.time else 1
    lookup = partial(imputed.stack, draws=draws)
    own = lookup(column.name).reshape(sets, -1, visits)
    subjects = own.shape[1]

    def by_subject(terms: Array) -> Array:
        full = np.broadcast_to(terms, (sets, *terms.shape[1:]))
        return full.reshape(sets, -1, subjects, visits).swapaxes(2, 3).reshape(sets, -1, subjects)

    blocks = [table[name].encode(lookup(name)) for name in names if name != column.name]
    if column.name in formula.outcomes and formula.nonlinear and visits == 1:
        blocks.append(ModelMatrix(formula).build(lookup, sets, table.rows))
    shared = [np.zeros((sets, 0, subjects)), *map(by_subject, blocks)]
    repeated = visits > 1 and all(step.column != column.name for step in plan.steps)
    group: Array = np.zeros(subjects)
    if plan.by:
        keys = np.array([table[name].values[::visits] for name in plan.by])
        group = np.unique(keys, axis=1, return_inverse=True)[1]
    subject, visit = np.divmod(column.missing_rows, visits)
    if not repeated:  # One value for each subject, which the first visit holds.
        visit = np.zeros_like(visit)
    for j in np.unique(visit):
        other_visits = [np.delete(own, j, axis=2).mT] if repeated else []
        x = np.concatenate([*shared, *other_visits], axis=1)
        for key in np.unique(group):
            members = np.flatnonzero(group == key)
            cells = np.flatnonzero((group[subject] == key) & (visit == j))
            if cells.size:
                owner = np.searchsorted(members, subject[cells])
                yield _standardised(x[..., members]), members * visits + j, cells, owner


def _standardised(x: Array) -> Array:
    """Each term once, and none that is constant. A value that does not apply is at the mean."""
    known = np.isfinite(x)
    means = np.where(known[0], x[0], 0).sum(axis=1) / np.maximum(known[0].sum(axis=1), 1)
    x = np.where(known, x - means[:, None], 0)
    spread = np.sqrt((x[0] ** 2).mean(axis=1))
    varies = np.flatnonzero(np.ptp(x[0], axis=1) > 1e-9 * spread)
    # A baseline column comes once for each visit. No sum of whole multiples of cos 0, cos 1, ... is
    # zero, so a term's product with them tells it from all but its copies, without sorting rows.
    fingerprints = x[0, varies] @ np.cos(np.arange(x.shape[-1]))
    kept = varies[np.sort(np.unique(fingerprints, return_index=True)[1])]
    return x[:, kept] / spread[kept, None]


def _draw(x: Array, values: Array, support: Array, random: np.random.Generator) -> Array:
    """Thresholds and slopes, from the normal approximation to their posterior.

    A tenth of a row at each level keeps the thresholds finite and apart where a level is absent.
    """
    levels = len(support)
    terms = x.shape[1]
    known = np.isfinite(values).all(axis=0)
    weights = np.append(known, np.full(levels, _PSEUDO_ROWS))[None]
    codes = np.hstack([np.searchsorted(support, values), np.tile(np.arange(levels), (len(x), 1))])
    likelihood = Ordinal(np.pad(x, ((0, 0), (0, 0), (0, levels))), codes, levels, weights)
    below = np.bincount(codes[0], weights[0])[:levels].cumsum()
    start = np.append(logit(below[:-1] / below[-1]), np.zeros(terms))
    prior = np.diag(np.append(np.zeros(levels - 1), np.full(terms, SLOPE_SD**-2)))
    found = maximise(with_prior(likelihood, prior), np.tile(start, (len(x), 1)), tolerance=0.05)
    return found.estimate + found.information.draw(random.standard_normal(found.estimate.shape))

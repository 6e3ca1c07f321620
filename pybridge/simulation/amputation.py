"""pb.ampute: delete values by a stated mechanism."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import expit

from pybridge.data.declarations import Declarations, as_names
from pybridge.data.table import Table
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, Notice, require_known
from pybridge.numerics.linalg import Array, standardise
from pybridge.parallel import settle_seed
from pybridge.text import listed

MECHANISMS = ("mcar", "covariate", "mar", "mnar")
_STRONGEST = 100
_CERTAIN = 40  # log-odds at which a chance is 1 to within rounding
_STREAM = 11  # keeps these random numbers apart from others with the same seed


def ampute(
    data: pd.DataFrame,
    columns: str | Iterable[str],
    *,
    mechanism: str = "mar",
    rate: float = 0.3,
    strength: float = 1.0,
    depends_on: str | Iterable[str] | None = None,
    id: str | None = None,
    time: str | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """A copy with values of `columns` deleted, by a logistic model as in mice::ampute.

    mechanism: what the chance depends on. mcar: nothing. covariate: the columns in `depends_on`.
        mar: those, by default every other complete column. mnar: the value itself.
    rate: the expected share of each column that is deleted.
    strength: the log odds ratio per SD of the score, which is the sum of those columns in SDs.
    id, time: delete by dropout instead. `rate` is then the share of subjects who leave; under mar
        the chance follows the previous visit's values, and under mnar the missed ones.

    >>> data = pb.ampute(pb.demo_cohort(complete=True), "apache", mechanism="mnar", seed=1)
    >>> list(data.columns[data.isna().any()])
    ['apache']
    """
    table = Table(data)
    names = as_names(columns)
    mechanism = str(mechanism).lower()
    require_known(mechanism, MECHANISMS, "mechanism")
    if not (isinstance(rate, Real) and 0 < rate < 1):
        raise DataError(f"The rate lies between 0 and 1, not at {rate!r}.")
    if not (isinstance(strength, Real) and abs(strength) <= _STRONGEST):
        raise DataError(f"The strength is a log odds ratio from -100 to 100, not {strength!r}.")
    if not names or (id is None) != (time is None):
        raise DataError("Name the columns to delete from; for dropout, both id and time too.")
    table.columns(names)
    drivers = _drivers(table, names, mechanism, depends_on, long=id is not None)
    seed = settle_seed(seed)
    random = np.random.default_rng([seed, _STREAM])
    slope = 0 if mechanism == "mcar" else strength
    if id and time:
        score = slope * _score(table, drivers or names)
        gone = _dropout(StudyDesign(table, id, time), score, mechanism == "mar", rate, random)
        lost = dict.fromkeys(names, gone)
    else:
        lost = {}
        for name in names:
            score = slope * _score(table, drivers or [name])
            lost[name] = random.random(table.rows) < _chances(score[:, None], rate)[:, 0]
    frame = data.copy()
    for name, rows in lost.items():
        position = table.names.index(name)
        frame.isetitem(position, frame.iloc[:, position].mask(rows))
    how = f"{mechanism}, rate {rate:g}, seed {seed}"
    fact = f"Values of {listed(names)} were deleted on purpose ({how})."
    notice = Notice("amputed", fact, "", tuple(names))
    return Declarations.of(data).noting([notice]).attached_to(frame)


def _drivers(
    table: Table, names: list[str], mechanism: str, given: str | Iterable[str] | None, long: bool
) -> list[str]:
    """Empty where the chance follows the deleted columns themselves, or nothing."""
    if given is not None and mechanism in ("mcar", "mnar"):
        raise DataError(f"Under {mechanism} the chance depends on no other column.")
    lagged = long and mechanism == "mar"  # A deleted column's earlier values are observed.
    if mechanism in ("mcar", "mnar") or (given is None and lagged):
        return []
    drivers = as_names(given)
    if given is None and mechanism == "mar":
        drivers = [name for name in table.choose(None, names)[0] if not table[name].missing.any()]
    if not drivers:
        raise DataError("Name the complete columns on which the chance depends, with depends_on.")
    deleted = [] if lagged else names
    if unknown := [c.name for c in table.columns(drivers) if c.missing.any() or c.name in deleted]:
        raise DataError(f"{listed(unknown)} will not always be observed, so that would be MNAR.")
    return drivers


def _score(table: Table, names: list[str]) -> Array:
    """A factor counts by the positions of its levels."""
    z = standardise(np.array([column.values for column in table.columns(names)]))[0]
    total = np.nan_to_num(z).sum(axis=0)
    if total.std() < 1e-6:
        raise DataError(f"The score from {listed(names)} is constant, so nothing can depend on it.")
    return (total - total.mean()) / total.std()


def _chances(score: Array, rate: float) -> Array:
    """For scores (units, occasions), the chances at which this share is lost on some occasion."""
    from scipy.optimize import brentq

    def excess(intercept: float) -> float:
        return 1 - (1 - expit(intercept + score)).prod(axis=1).mean() - rate

    reach = np.abs(score).max() + _CERTAIN
    return expit(brentq(excess, -reach, reach) + score)


def _dropout(
    design: StudyDesign, score: Array, lagged: bool, rate: float, random: np.random.Generator
) -> Array:
    if len(design.visits) < 2:
        raise DataError(f"Dropout needs two or more visits, and '{design.time}' has one.")
    grid = np.zeros((design.subject.max() + 1, len(design.visits)))
    grid[design.subject, design.visit] = score
    chance = _chances(grid[:, :-1] if lagged else grid[:, 1:], rate)
    gone = np.logical_or.accumulate(random.random(chance.shape) < chance, axis=1)
    return np.insert(gone, 0, False, axis=1)[design.subject, design.visit]

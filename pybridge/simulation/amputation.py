"""pb.ampute: delete values by a stated mechanism."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Real

import numpy as np
import pandas as pd

from pybridge.data.declarations import Declarations, as_names
from pybridge.data.table import Table
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, Notice, require_known
from pybridge.numerics.families import logistic
from pybridge.numerics.linalg import Array, standardise
from pybridge.parallel import settle_seed
from pybridge.text import listed

MECHANISMS = ("mcar", "covariate", "mar", "mnar")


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
    """
    table, names, mechanism = Table(data), as_names(columns), str(mechanism).lower()
    require_known(mechanism, MECHANISMS, "mechanism")
    if not (isinstance(rate, Real) and 0 < rate < 1):
        raise DataError(f"The rate lies between 0 and 1, not at {rate!r}.")
    if not (isinstance(strength, Real) and abs(strength) <= 100):
        raise DataError(f"The strength is a log odds ratio from -100 to 100, not {strength!r}.")
    if not names or (id is None) != (time is None):
        raise DataError("Name the columns to delete from; for dropout, both id and time too.")
    table.columns(names)
    drivers = _drivers(table, names, mechanism, depends_on, long=id is not None)
    seed, frame = settle_seed(seed), data.copy()
    random = np.random.default_rng([seed, 11])
    if id and time:
        score = _score(table, drivers or names) * (mechanism != "mcar") * strength
        lost = dict.fromkeys(
            names, _dropout(StudyDesign(table, id, time), score, mechanism == "mar", rate, random)
        )
    else:
        lost = {}
        for name in names:
            score = _score(table, drivers or [name]) * (mechanism != "mcar") * strength
            lost[name] = random.random(table.rows) < _chances(score[:, None], rate)[:, 0]
    for name, rows in lost.items():
        position = table.names.index(name)
        frame.isetitem(position, frame.iloc[:, position].mask(rows))
    fact = (
        f"Values of {listed(names)} were deleted on purpose ({mechanism}, rate {rate:g}, seed "
        f"{seed})."
    )
    return (
        Declarations.of(data).noting([Notice("amputed", fact, "", tuple(names))]).attached_to(frame)
    )


def _drivers(
    table: Table, names: list[str], mechanism: str, given: str | Iterable[str] | None, long: bool
) -> list[str]:
    """Empty where the chance follows the deleted columns themselves, or nothing."""
    if given is not None and mechanism in ("mcar", "mnar"):
        raise DataError(f"Under {mechanism} the chance depends on no other column.")
    if mechanism in ("mcar", "mnar") or (given is None and long and mechanism == "mar"):
        return []
    drivers = as_names(given)
    if given is None and mechanism == "mar":
        drivers = [
            name for name in table.choose(None, names)[0] if not table[name].missing_rows.size
        ]
    if not drivers:
        raise DataError("Name the complete columns on which the chance depends, with depends_on.")
    unknown = [
        c.name
        for c in table.columns(drivers)
        if c.missing_rows.size or (c.name in names and not (long and mechanism == "mar"))
    ]
    if unknown:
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
    high = np.abs(score).max() + 40
    low = -high
    for _ in range(45):
        chance = logistic((middle := (low + high) / 2) + score)[0]
        low, high = (middle, high) if 1 - (1 - chance).prod(axis=1).mean() < rate else (low, middle)
    return chance


def _dropout(
    design: StudyDesign,
    score: Array,
    lagged: bool,
    rate: float,
    random: np.random.Generator,
) -> Array:
    subject, visit, visits = design.subject, design.visit, design.visits
    if len(visits) < 2:
        raise DataError(f"Dropout needs two or more visits, and '{design.time}' has one.")
    grid = np.zeros((subject.max() + 1, len(visits)))
    grid[subject, visit] = score
    chance = _chances(grid[:, :-1] if lagged else grid[:, 1:], rate)
    gone = np.logical_or.accumulate(random.random(chance.shape) < chance, axis=1)
    return np.insert(gone, 0, False, axis=1)[subject, visit]

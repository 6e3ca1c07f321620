"""Delta adjustment of a pooled fit, and its result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from pybridge.data.declarations import spell
from pybridge.design.study import StudyDesign
from pybridge.errors import DataError, distinct, require_known
from pybridge.imputation.imputations import Imputations
from pybridge.mnar.delta.curves import Axis, Curve, trace
from pybridge.mnar.delta.shifts import LogOddsShift, Shift, shift_of
from pybridge.mnar.grids import as_grid, usual_grid
from pybridge.mnar.tipping import MOST_SHOWN, Tipping
from pybridge.models.fit import Fit
from pybridge.numerics.linalg import Array
from pybridge.parallel import ALONE, Progress, Workers, silent
from pybridge.results import Result
from pybridge.screens.dropout import Dropout
from pybridge.text import bullets, counted, text_table

Visits = Iterable[object] | Mapping[Any, float] | None
_SHOWN_ON_A_CURVE = 5  # points
_SHOWN_ON_A_MAP = 3  # on each axis


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sensitivity(Result):
    """A pooled fit at each delta. `tipping_points` says where each conclusion changes.

    >>> found = pb.sensitivity("delirium ~ male", pb.demo_cohort(), m=2, seed=1)
    >>> found.tipping_points[["column", "term"]].to_numpy().tolist()
    [['delirium', 'male']]
    """

    fit: Fit
    """Under MAR."""
    curves: tuple[Curve, ...]
    terms: tuple[str, ...]
    """The effects whose tipping points are sought."""
    visits: Mapping[str, float] | None = None
    """The multiple of delta at each visit that is shifted; None for all alike."""
    cumulative: bool = False
    alternatives: tuple[tuple[str, Fit], ...] = ()
    """The same model under other assumptions."""
    dropout: Dropout | None = None
    drawn_seed: int | None = None
    """None if the imputations were given."""

    @property
    def imputations(self) -> Imputations:
        return self.fit.sample.imputations

    @property
    def arm(self) -> str | None:
        return self.fit.sample.design.arm

    @property
    def seed(self) -> int | None:
        return self.imputations.seed

    @property
    def timing(self) -> str:
        """How delta varies by visit."""
        sentences = []
        if self.visits:
            parts = (v if k == 1 else f"{v} (times {k:g})" for v, k in self.visits.items())
            sentences.append(f"Delta applies at visit {', '.join(parts)} only.")
        if self.cumulative:
            sentences.append("Delta adds up over successive missed visits.")
        return " ".join(sentences)

    @property
    def lines(self) -> list[tuple[Curve, int]]:
        """Each column and arm that is shifted."""
        return [(c, j) for c in self.curves for j, axis in enumerate(c.axes) if axis.asked.any()]

    def sentences(self, word: Callable[[str], str] = str) -> list[str]:
        """What is overturned comes first."""
        parts = [curve.sentences(axis, curve.terms, word) for curve, axis in self.lines]
        overturned = [sentence for tipped, _ in parts for sentence in tipped]
        return overturned + [sentence for _, steady in parts for sentence in steady]

    @property
    def tipping_points(self) -> pd.DataFrame:
        """`significance` and `sign` are the deltas nearest to zero at which each changes.

        `opposite` is where significance changes on the other side of zero.
        """
        rows = [
            {"column": curve.column, "arm": curve.axes[axis].arm or None}
            | asdict(curve.tipping(axis, term))
            | {"sentence": curve.sentence(axis, term)}
            for curve, axis in self.lines
            for term in curve.terms
        ]
        names = ["column", "arm", *(field.name for field in fields(Tipping)), "sentence"]
        return pd.DataFrame(rows, columns=names)

    def effects(self) -> pd.DataFrame:
        """The effects of interest under MAR and under each other assumption."""
        tables = [
            fit.reported.tidy().assign(assumption=label, n=fit.n)
            for label, fit in (("Multiple imputation under MAR", self.fit), *self.alternatives)
        ]
        table = pd.concat(tables)
        names = ["term", "assumption", "n", "estimate", "std_error", "conf_low", "conf_high"]
        chosen = [table[table["term"] == term] for term in self.terms] or [table[:0]]
        return pd.concat(chosen, ignore_index=True)[[*names, "p_value"]]

    def heading(self) -> str:
        return (
            f"Delta adjustment: {self.fit.formula}\n{self.fit.title}, {self.fit.n:,} rows, "
            f"{counted(self.fit.m, 'imputation')}, seed {self.seed}. {self.timing}".rstrip()
        )

    def tidy(self) -> pd.DataFrame:
        """With several columns shifted, each in turn, a last column says which."""
        if len(self.curves) == 1:
            return self.curves[0].tidy()
        tables = (curve.tidy().assign(column=curve.column) for curve in self.curves)
        return pd.concat(tables, ignore_index=True)

    def shown(self) -> pd.DataFrame:
        return self.excerpt(self.curves[0])

    def excerpt(self, curve: Curve) -> pd.DataFrame:
        """A short grid whole; of a longer one or a map, the ends and some points between."""
        table = curve.tidy()
        table = pd.concat([table[table["term"] == term] for term in curve.terms] or [table])
        count = _SHOWN_ON_A_MAP if len(curve.axes) > 1 else _SHOWN_ON_A_CURVE
        if len(curve.axes) > 1 or len(table) > MOST_SHOWN:
            for name in curve.deltas:
                grid = np.unique(table[name])
                few = grid[np.linspace(0, len(grid) - 1, count).round().astype(int)]
                table = table[table[name].isin([0, *few])]
        ratios = {
            name.replace("delta", "odds_times", 1): curve.scale.odds_ratio(table[name]).round(10)
            for name in curve.deltas
            if curve.scale.ratio
        }
        names = ["term", *curve.deltas, *ratios, "estimate", "conf_low", "conf_high", "p_value"]
        return table.assign(**ratios)[names]

    def text(self) -> str:
        others = text_table(self.effects()) if self.alternatives else ""
        grid = f"Shifting {self.curves[0].column}\n{text_table(self.shown())}"
        return "\n\n".join(filter(None, [self.heading(), bullets(self.sentences()), others, grid]))

    def summary(self) -> dict[str, Any]:
        model = {"formula": self.fit.formula, "model": self.fit.title}
        return model | {"n": self.fit.n, "m": self.fit.m, "seed": self.seed}

    def details(self) -> dict[str, Any]:
        return {
            "table": self.tidy(),
            "tipping_points": self.tipping_points,
            "effects": self.effects(),
            "dropout": self.dropout,
        }


def adjust(
    fit: Fit,
    delta: Mapping[str, Any],
    *,
    visits: Visits = None,
    cumulative: bool = False,
    terms: Iterable[str] = (),
    workers: Workers = ALONE,
    progress: Progress = silent,
) -> Sensitivity:
    """`delta` gives each column its grid, a grid for each arm, or None for the usual grid."""
    design = fit.sample.design
    fit = fit.with_arms()
    effects = _effects(fit, list(terms))
    multiples = _multiples(visits)
    curves = []
    for name, wanted in delta.items():
        shift = shift_of(fit.regression, fit.sample.imputations, name)
        share = _by_visit(design, shift.column.missing_rows, multiples, cumulative)
        axes = tuple(_axes(design, shift, wanted, share))
        if not any(axis.share.any() for axis in axes):
            raise DataError(f"'{name}' has no missing value in those arms and visits.")
        curves.append(trace(fit, shift, axes, effects, workers, progress))
    return Sensitivity(
        fit=fit,
        curves=tuple(curves),
        terms=effects,
        visits=multiples,
        cumulative=cumulative,
        notices=distinct(fit.notices, *(curve.notices for curve in curves)),
        **fit.origin,
    )


def _axes(
    design: StudyDesign, shift: Shift | LogOddsShift, wanted: Any, share: Array
) -> Iterator[Axis]:
    column = shift.column
    usual = usual_grid(column, whole=shift.whole)
    if design.arm is None:
        if isinstance(wanted, Mapping):
            raise DataError(f"To shift '{column.name}' by arm, name the column of arms with arm.")
        yield Axis("", usual if wanted is None else as_grid(wanted, "delta"), share)
        return
    arms = design.arms
    if not isinstance(wanted, Mapping):
        if len(arms.support) > 2:
            raise DataError(
                f"'{arms.name}' has more than two arms; give delta for one or two of them."
            )
        wanted = dict.fromkeys(map(arms.word, arms.support), wanted)
    if not 1 <= len(wanted) <= 2:
        raise DataError("Give delta for one arm, or for two.")
    if len(wanted) == 2:  # A map takes every other point.
        usual = usual[::2]
    for word, grid in wanted.items():
        asked = usual if grid is None else as_grid(grid, "delta")
        in_arm = arms.values[column.missing_rows] == arms.value_of(word)
        yield Axis(spell(word), asked, share * in_arm)


def _by_visit(
    design: StudyDesign, missing_rows: Array, visits: Mapping[str, float] | None, cumulative: bool
) -> Array:
    """The multiple of delta that each missing value gets."""
    if visits is None and not cumulative:
        return np.ones(len(missing_rows))
    if design.time is None:
        raise DataError("To shift by visit, give a repeated-measures model with its time.")
    names = design.visits
    multiples = np.ones(len(names)) if visits is None else np.zeros(len(names))
    for word, multiple in (visits or {}).items():
        require_known(word, names, "visit")
        multiples[names.index(word)] = as_grid(multiple, "A visit's multiple")[0]
    missed = np.ones((design.subject.max() + 1, len(names)))  # A visit with no row was missed too.
    missed[design.subject, design.visit] = np.isin(np.arange(design.table.rows), missing_rows)
    grid = missed * multiples
    if cumulative:
        for j in range(1, len(names)):
            grid[:, j] += grid[:, j - 1] * missed[:, j]
    return grid[design.subject[missing_rows], design.visit[missing_rows]]


def _multiples(visits: Visits) -> dict[str, float] | None:
    if visits is None:
        return None
    if isinstance(visits, Mapping):
        return {spell(visit): multiple for visit, multiple in visits.items()}
    several = isinstance(visits, Iterable) and not isinstance(visits, str)
    return dict.fromkeys(map(spell, visits if several else [visits]), 1.0)


def _effects(fit: Fit, named: list[str]) -> tuple[str, ...]:
    """Those named; or the arms' differences at the last visit; or the arm's terms; or all."""
    arm = fit.sample.design.arm
    if not named and fit.by_arm:
        return fit.at_last_visit
    if not named and arm not in fit.groups:
        return fit.slopes or fit.terms
    reported = fit.reported
    asked = named or [str(arm)]
    return tuple(reported.terms[j] for term in asked for j in reported.positions([term]))

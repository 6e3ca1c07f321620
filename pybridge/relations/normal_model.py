"""Fitting the multivariate normal model to a table's columns, or saying why it cannot be fitted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pybridge.data.table import Encoded, Table, empty_rows_notice
from pybridge.errors import ModelError, Notice, distinct
from pybridge.numerics.linalg import Array, standardise
from pybridge.numerics.normal import Incomplete, Moments, em
from pybridge.relations.derivation import set_aside_redundant
from pybridge.relations.skips import skip_patterns
from pybridge.text import counted, listed

_INVOLVED = 0.25  # of the largest loading, in the direction that has least variance


@dataclass(frozen=True, eq=False)
class NormalModel:
    """`data` and `moments` are on the scale given by `centre` and `scale`."""

    table: Table
    columns: list[str]
    terms: list[str]
    owner: Array
    data: Incomplete
    moments: Moments
    centre: Array
    scale: Array
    apart: Array
    """Marks the pairs of terms that are never observed together."""
    aliased: Array
    """The positions, among the columns' terms, of those left out as following from others."""
    notices: tuple[Notice, ...]


def fit_normal(
    table: Table, columns: Iterable[str] | None, exclude: Iterable[str] = ()
) -> NormalModel:
    names, notices = table.choose_some(columns, exclude)
    kept = set_aside_redundant(table, names)
    table = kept.table
    names = _well_observed(table, kept.names)
    if thin := tuple(name for name in kept.names if name not in names):
        fact = (
            f"Left out for having no more observed values than there are columns: {listed(thin)}."
        )
        notices.append(Notice("too_few_values", fact, "", thin))
    rows = ~table.empty_rows(names)
    encoded = table.encode(names)
    labels = {
        (column.name, j): f"{column.name}[{column.levels[j + 1]}]" if column.levels else column.name
        for column in encoded.columns
        for j in range(column.width)
    }
    free = np.array([key not in kept.aliased for key in labels])
    if not free.all():
        aliased = listed(labels[key] for key in kept.aliased if key in labels)
        fact = f"Left out as following from other columns: {aliased}."
        owners = tuple(name for name, _ in kept.aliased)
        notices.append(Notice("redundant_indicators", fact, "", owners))
    x = encoded.matrix if free.all() and rows.all() else encoded.matrix[np.ix_(free, rows)]
    z, centre, scale = standardise(x)
    data = Incomplete(z)
    moments = em(data)
    terms = np.flatnonzero(free)
    if moments.singular or not moments.converged:
        raise ModelError(_why_not(encoded, terms, moments))
    seen = (~data.masks).astype(np.float32)
    apart = seen.T @ seen == 0
    if apart.any():
        pairs = (" with ".join(encoded.names(terms[pair])) for pair in np.argwhere(np.triu(apart)))
        which = listed(dict.fromkeys(pairs), quote="")
        fact = f"Never observed together, so their covariance is unknown: {which}."
        owners = tuple(encoded.names(terms[apart.any(axis=0)]))
        notices.append(Notice("never_observed_together", fact, "", owners))
    notices += [*kept.notices, *empty_rows_notice(int((~rows).sum())), *unseen_levels(table, names)]
    return NormalModel(
        table=table,
        columns=names,
        terms=[label for key, label in labels.items() if key not in kept.aliased],
        owner=encoded.owner[free],
        data=data,
        moments=moments,
        centre=centre,
        scale=scale,
        apart=apart,
        aliased=np.flatnonzero(~free),
        notices=distinct(notices),
    )


def _well_observed(table: Table, names: list[str]) -> list[str]:
    """Without columns of so few values that the others would predict them exactly."""
    columns = table.columns(names)
    width = sum(column.width for column in columns)
    if (n := int((~table.empty_rows(names)).sum())) <= width + 1:
        raise ModelError(
            f"{counted(n, 'row')} cannot determine the covariance of {width} columns: it is "
            "singular. Choose a subset with --columns (columns= in Python)."
        )
    if not (enough := [c.name for c in columns if table.rows - len(c.missing_rows) > width]):
        raise ModelError("Every column has too few observed values. Choose a subset of them.")
    return enough


def unseen_levels(table: Table, names: list[str]) -> list[Notice]:
    """For each column, the largest group in which it is never observed."""
    return skip_patterns(table.columns(names), table.columns(names))


def _why_not(encoded: Encoded, terms: Array, moments: Moments) -> str:
    weakest = np.abs(np.linalg.eigh(moments.covariance)[1][:, 0])
    involved = listed(encoded.names(terms[weakest > _INVOLVED * weakest.max()]))
    what = "the covariance became singular" if moments.singular else "EM did not converge"
    return (
        f"The normal model cannot be fitted: {what}. Too few rows observe {involved} together "
        "with the other columns, or they determine one another. Choose a subset with --columns "
        "(columns= in Python)."
    )

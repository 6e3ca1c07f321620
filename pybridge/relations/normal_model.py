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
    table, names = kept.table, kept.names
    rows = ~table.empty_rows(names)
    n, width = int(rows.sum()), sum(column.width for column in table.columns(names))
    if n <= width + 1:
        raise ModelError(
            f"{counted(n, 'row')} cannot determine the covariance of {width} columns: it is "
            "singular. Choose a subset with --columns (columns= in Python)."
        )
    # The other columns would predict so few values exactly, and the likelihood be unbounded.
    if thin := [c.name for c in table.columns(names) if table.rows - len(c.missing_rows) <= width]:
        fact = (
            f"Left out for having no more observed values than there are columns: {listed(thin)}."
        )
        notices.append(Notice("too_few_values", fact, "", tuple(thin)))
        names = [name for name in names if name not in thin]
        if not names:
            raise ModelError("Every column has too few observed values. Choose a subset of them.")
        rows = ~table.empty_rows(names)
    encoded = table.encode(names)
    labels = {
        (column.name, j): f"{column.name}[{column.levels[j + 1]}]" if column.levels else column.name
        for column in encoded.columns
        for j in range(column.width)
    }
    free = np.array([key not in kept.aliased for key in labels])
    if not free.all():
        fact = (
            "Left out as following from other columns: "
            f"{listed(labels[k] for k in kept.aliased if k in labels)}."
        )
        notices.append(
            Notice("redundant_indicators", fact, "", tuple(name for name, _ in kept.aliased))
        )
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
        pairs = dict.fromkeys(
            " with ".join(encoded.names(terms[pair])) for pair in np.argwhere(np.triu(apart))
        )
        fact = (
            f"Never observed together, so their covariance is unknown: {listed(pairs, quote='')}."
        )
        notices.append(
            Notice(
                "never_observed_together", fact, "", tuple(encoded.names(terms[apart.any(axis=0)]))
            )
        )
    notices += [*kept.notices, *empty_rows_notice(int((~rows).sum())), *unseen_levels(table, names)]
    shown = [label for label, keep in zip(labels.values(), free, strict=True) if keep]
    return NormalModel(
        table,
        names,
        shown,
        encoded.owner[free],
        data,
        moments,
        centre,
        scale,
        apart,
        np.flatnonzero(~free),
        distinct(notices),
    )


def unseen_levels(table: Table, names: list[str]) -> list[Notice]:
    """For each column, the largest group in which it is never observed."""
    return list(skip_patterns(table.columns(names), table.columns(names)))


def _why_not(encoded: Encoded, terms: Array, moments: Moments) -> str:
    weakest = np.abs(np.linalg.eigh(moments.covariance)[1][:, 0])
    involved = listed(encoded.names(terms[weakest > 0.25 * weakest.max()]))
    what = "the covariance became singular" if moments.singular else "EM did not converge"
    return (
        f"The normal model cannot be fitted: {what}. Too few rows observe {involved} together "
        "with the other columns, or they determine one another. Choose a subset with --columns "
        "(columns= in Python)."
    )

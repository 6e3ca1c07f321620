"""Refusals and notices: the two ways pybridge speaks up."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from pybridge.text import listed


class PybridgeError(Exception):
    """The root of every refusal. The message names the cause and, where there is one, a remedy.

    >>> try:
    ...     pb.fit("delirium ~ mael", pb.demo_cohort())
    ... except pb.PybridgeError as error:
    ...     print(error)
    There is no column 'mael'. Did you mean 'male'?
    """


class DataError(PybridgeError):
    """A file, column or formula cannot be used as it stands.

    >>> pb.fit("delirium ~ mael", pb.demo_cohort())
    Traceback (most recent call last):
    pybridge.errors.DataError: There is no column 'mael'. Did you mean 'male'?
    """


class ModelError(PybridgeError):
    """The data do not determine the quantity asked for.

    >>> pb.fit("apache ~ male + charlson", pb.demo_cohort().dropna().head(3))
    Traceback (most recent call last):
    pybridge.errors.ModelError: There are too few usable rows for the 3 terms of ...
    """


class LimitError(PybridgeError):
    """The job is past a stated limit, or would not fit in memory.

    >>> pb.impute(pb.demo_cohort(), m=10**9)
    Traceback (most recent call last):
    pybridge.errors.LimitError: ...
    """


class RError(PybridgeError):
    """R is absent, failed, crashed or ran out of time.

    >>> issubclass(pb.RError, pb.PybridgeError)
    True
    """


@dataclass(frozen=True)
class Notice:
    """Something that was dropped, repaired or doubted on the way to a result.

    A program should go by `code`, which names the kind of notice. The wording may change.

    >>> pb.fit("delirium ~ male", pb.demo_cohort()).notices[-1].code
    'rows_left_out'
    """

    code: str
    fact: str
    remedy: str = ""
    columns: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.fact} {self.remedy}".strip()


def distinct(*groups: Iterable[Notice]) -> tuple[Notice, ...]:
    """Each notice once, in order of first appearance."""
    return tuple(dict.fromkeys(notice for group in groups for notice in group))


def require_known(name: object, known: Iterable[str], what: str) -> None:
    """Refuse a name that is not among `known`, offering the nearest match."""
    options = list(dict.fromkeys(known))
    if name in options:
        return
    folded = {option.casefold(): option for option in options}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f"Did you mean '{folded[nearest[0]]}'?" if nearest else f"There are {listed(options)}."
    raise DataError(f"There is no {what} '{name}'. {hint if options else ''}".strip())


def require_whole(value: object, name: str, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number of at least {least}, not {value!r}.")

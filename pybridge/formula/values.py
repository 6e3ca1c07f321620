"""What an expression can give, and R's operators on those values.

A column is an array; a constant is a NumPy number or a string; c(...) is a tuple of constants.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from pybridge.data.columns import map_codes
from pybridge.data.declarations import spell
from pybridge.errors import DataError, require_known
from pybridge.numerics.linalg import Array

_LONGEST_SEQUENCE = 10_000


@dataclass(frozen=True)
class Factor:
    codes: Array
    levels: tuple[str, ...]
    ordered: bool = False


@dataclass(frozen=True)
class Logical:
    """1, 0 or NaN. It is a number in arithmetic, and a factor in a design."""

    codes: Any
    levels = ("FALSE", "TRUE")


@dataclass(frozen=True)
class Terms:
    """A basis of several terms, (B, k, n)."""

    values: Array
    suffixes: tuple[str, ...]


Value = Array | Factor | Logical | Terms


class NotANumber(TypeError):
    """A category or text stands where R needs a number."""


def numeric(value: Any) -> Any:
    """A column of numbers, or one number."""
    value = value.codes if isinstance(value, Logical) else value
    if not isinstance(value, np.ndarray | float):
        raise NotANumber
    return value


def constants(value: Any) -> tuple[Any, ...]:
    """One constant or several, as a tuple."""
    items = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(item, float | str) or _is_flag(item) for item in items):
        raise TypeError
    return items


def _is_flag(value: Any) -> bool:
    return isinstance(value, Logical) and not np.ndim(value.codes)


def flag(value: Any) -> bool:
    """An argument that is TRUE or FALSE."""
    return value if isinstance(value, bool) else bool(float(numeric(value)))


def word(constant: Any) -> str:
    """A constant as R would compare it with a level."""
    return Logical.levels[int(constant.codes)] if _is_flag(constant) else spell(constant)


def sequence(first: float, to: float, by: float = 1) -> tuple[float, ...]:
    """R's seq, whose last step may fall short of `to` by a rounding error."""
    count = int((float(to) - float(first)) / float(by) + 1e-10) + 1
    if not 0 < count <= _LONGEST_SEQUENCE:
        raise ValueError
    return tuple(float(first) + float(by) * np.arange(count))


def _range(first: Any, last: Any) -> tuple[float, ...]:
    return sequence(first, last, 1 if last >= first else -1)


def _arithmetic(operation: Callable[..., Any], *operands: Any) -> Any:
    if not any(isinstance(operand, tuple) for operand in operands):
        return operation(*map(numeric, operands))
    return tuple(operation(*(np.array(constants(operand), float) for operand in operands)))


def _plus(*operands: Any) -> Any:
    return reduce(operator.add, operands)


def _minus(*operands: Any) -> Any:
    return -operands[0] if len(operands) == 1 else operands[0] - operands[1]


def _compare(relation: Callable[[Any, Any], Any], left: Any, right: Any) -> Logical:
    """NaN where either side is missing. A factor is compared by its levels."""
    if isinstance(right, Factor) and not isinstance(left, Factor):
        return _compare(lambda a, b: relation(b, a), right, left)
    if isinstance(left, Factor):
        symmetric = relation(0, 1) == relation(1, 0)
        if not (left.ordered or symmetric):
            raise DataError("Only an ordinal column's levels can be compared with < or >.")
        right = _position_among(left.levels, right)
        left = left.codes
    left = float(left) if isinstance(left, str) else numeric(left)
    right = float(right) if isinstance(right, str) else numeric(right)
    return Logical(np.where(np.isnan(left) | np.isnan(right), np.nan, relation(left, right)))


def _position_among(levels: tuple[str, ...], value: Any) -> Any:
    if isinstance(value, Factor):
        return map_codes(
            value.codes, np.array([_position_among(levels, one) for one in value.levels])
        )
    (one,) = constants(value)
    require_known(word(one), levels, "level")
    return float(levels.index(word(one)))


def _among(value: Any, options: Any) -> Logical:
    """%in%, but NaN where the value is missing."""
    matches = [_compare(operator.eq, value, one).codes for one in constants(options)]
    return Logical(np.max(matches, axis=0))


def _truth(value: Any) -> Any:
    """1 for any number but 0. NaN stays NaN."""
    return np.sign(np.abs(numeric(value)))


def _connect(decisive: float, left: Any, right: Any) -> Logical:
    """& and |, which one side can settle though the other is missing."""
    left, right = map(_truth, (left, right))
    settled = (left == decisive) | (right == decisive)
    return Logical(np.where(settled, decisive, np.minimum(left, right)))


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": _plus,
    "-": _minus,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{symbol: partial(_arithmetic, operation) for symbol, operation in _ARITHMETIC.items()},
    **{symbol: partial(_compare, relation) for symbol, relation in _RELATIONS.items()},
    "%in%": _among,
    "&": partial(_connect, 0.0),
    "|": partial(_connect, 1.0),
    "!": lambda value: Logical(1 - _truth(value)),
    ":": _range,
    "(": lambda value: value,
}

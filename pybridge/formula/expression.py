"""R expressions such as log(dose + 1) or smoker == "yes", evaluated without running any code.

Only the operators of `values` and the functions of `functions` have a meaning.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from pandas.api.types import infer_dtype

from pybridge.data.columns import UNMODELLED, Column
from pybridge.data.declarations import spell
from pybridge.data.table import Table
from pybridge.errors import DataError
from pybridge.formula.functions import FUNCTIONS, LEARNERS, SUMMARIES
from pybridge.formula.syntax import (
    Call,
    Constant,
    Literal,
    Name,
    Node,
    names_in,
    parse,
    tokenise,
    walk,
    written,
)
from pybridge.formula.values import OPERATIONS, Factor, Logical, NotANumber, Terms, Value
from pybridge.numerics.linalg import Array
from pybridge.text import listed

Lookup = Callable[[str], Array]

_CONSTANTS = {
    "TRUE": Logical(np.float64(1)),
    "FALSE": Logical(np.float64(0)),
    "NA": Logical(np.float64(np.nan)),
    "pi": np.float64(np.pi),
    "Inf": np.float64(np.inf),
}
_CALLABLE = FUNCTIONS | LEARNERS | SUMMARIES
_OF_CATEGORIES = {"factor", "as.factor", "C", "relevel", "c", "I", "("}
_LOGARITHMS = {"log", "log2", "log10", "log1p", "sqrt"}
_STEPS = {"<", "<=", ">", ">=", "==", "!=", "%in%", "%%", "%/%", "!", "&", "|"}
_STEPS |= {"cut", "factor", "as.factor", "C", "floor", "ceiling", "round", "sign", "as.integer"}


class Expression:
    """Knots, levels and centres are learnt once from the observed data, then stay fixed.

    So a term means the same in every imputation, and for new rows.
    """

    def __init__(self, tree: Node, table: Table, *, in_formula: bool = True) -> None:
        """In a formula %in% is FALSE for a missing value, as in R; elsewhere it is missing."""
        self.label = written(tree)
        self.tree = spelt_out(tree)
        self.columns = names_in(tree)
        self.functions = {part.function for part in walk(tree) if isinstance(part, Call)}
        self.is_column = isinstance(tree, Name)
        self._in_formula = in_formula
        self._kinds = {c.name: _kind(c, table) for c in table.columns(self.columns)}
        self._learnt: dict[Call, Any] = {}
        try:
            sample = self(table.observed)
        except NotANumber:
            raise DataError(
                f'"{self.label}" does arithmetic on a category or on text. If it is a number, '
                "declare the type continuous, and impute again if you have imputed."
            ) from None
        except (TypeError, ValueError, IndexError, ArithmeticError, MemoryError) as error:
            raise DataError(f'Cannot make sense of "{self.label}".') from error
        self.levels = sample.levels if isinstance(sample, Factor) else ()
        self.logical = isinstance(sample, Logical)
        self.suffixes = sample.suffixes if isinstance(sample, Terms) else ("",)
        if not np.ndim(_array(sample)) or isinstance(sample, tuple):
            raise DataError(f'"{self.label}" does not vary with any column.')

    @staticmethod
    def parse(text: str, table: Table) -> Expression:
        """A condition, a definition, weights or an offset."""
        is_name = isinstance(text, str) and text in table.names
        tree = Name(text) if is_name else parse(tokenise(text, table.names))
        return Expression(tree, table, in_formula=False)

    @property
    def categories(self) -> tuple[str, ...]:
        """The levels that it has in a design, where a logical value is a factor."""
        return Logical.levels if self.logical else self.levels

    def word(self, value: float) -> str:
        """One of its values, as the user would write it."""
        return self.levels[int(value)] if self.levels else spell(float(value))

    def is_factor_of(self, name: str) -> bool:
        """Whether it has a level for each of that column's values."""
        return bool(self.levels) and self.columns == (name,) and self._uses_only(_OF_CATEGORIES)

    @property
    def has_steps(self) -> bool:
        return bool(self.functions & _STEPS)

    @property
    def under_logarithms(self) -> list[str]:
        """The columns inside a logarithm or a root."""
        calls = (part for part in walk(self.tree) if isinstance(part, Call))
        return [name for one in calls if one.function in _LOGARITHMS for name in names_in(one)]

    def __call__(self, lookup: Lookup) -> Value:
        with np.errstate(all="ignore"):
            return self._evaluate(self.tree, lookup)

    def values(self, lookup: Lookup) -> Array:
        """The numbers, or a factor's codes."""
        value = self(lookup)
        if isinstance(value, Terms):
            raise DataError(f'"{self.label}" gives several columns where one is needed.')
        return _array(value)

    def require_numbers(self, role: str) -> Expression:
        """A factor's codes are only the positions of its levels."""
        if self.levels:
            raise DataError(
                f"'{self.label}' has the levels {listed(self.levels, most=3)}, so it cannot be "
                f"{role}. Give it as plain numbers, in one unit."
            )
        return self

    def _uses_only(self, functions: set[str]) -> bool:
        calls = (part for part in walk(self.tree) if isinstance(part, Call) and names_in(part))
        return all(one.function in functions for one in calls)

    def _evaluate(self, node: Node, lookup: Lookup) -> Any:
        if isinstance(node, Name):
            levels, ordered, logical = self._kinds[node.text]
            values = lookup(node.text)
            if levels:
                return Factor(values, levels, ordered)
            return Logical(values) if logical else values
        if isinstance(node, Constant):
            return _CONSTANTS[node.text]
        if isinstance(node, Literal):
            return node.value if isinstance(node.value, str) else np.float64(node.value)
        if node in self._learnt:
            learnt = self._learnt[node]
            if node.function in SUMMARIES:
                return learnt
            return learnt(self._evaluate(node.arguments[0], lookup))
        arguments = [self._evaluate(part, lookup) for part in node.arguments]
        if node.function in OPERATIONS:
            value = OPERATIONS[node.function](*arguments)
            if node.function == "%in%" and self._in_formula:
                return Logical(np.nan_to_num(value.codes))
            return value
        options = {_in_python(key): self._evaluate(value, lookup) for key, value in node.keywords}
        if node.function == "offset":
            raise DataError("offset() is a term of its own, and cannot be inside another.")
        value = _CALLABLE[node.function](*arguments, **options)
        if node.function in FUNCTIONS:
            return value
        self._learnt[node] = value
        return value if node.function in SUMMARIES else value(arguments[0])


def _array(value: Any) -> Any:
    if isinstance(value, Terms):
        return value.values
    return value.codes if isinstance(value, Factor | Logical) else value


def _kind(column: Column, table: Table) -> tuple[tuple[str, ...], bool, bool]:
    """A column's levels, whether they are ordered, and whether it is logical."""
    if not (column.numeric or column.levels):
        raise DataError(
            f"'{column.name}' is {UNMODELLED[column.kind]}, so it cannot enter a model. If it "
            f'is a category, say so: --types "{column.name}=nominal" (types= in pb.read).'
        )
    return column.levels, column.kind == "ordinal", is_logical(column, table)


def is_logical(column: Column, table: Table) -> bool:
    if not column.numeric or column.kind == "continuous" or column.name not in table.original:
        return False
    return infer_dtype(table.original[column.name], skipna=True) == "boolean"


def _in_python(keyword: str) -> str:
    return keyword.replace(".", "_").lower()


def _in_r(parameter: str) -> str:
    return parameter.replace("_", ".").replace("boundary", "Boundary")


def spelt_out(node: Node) -> Node:
    """With only listed functions, and their arguments under R's full names."""
    if not isinstance(node, Call):
        return node
    node = node.with_parts(spelt_out)
    if node.function in OPERATIONS or (node.function == "offset" and not node.keywords):
        return node
    if node.function not in _CALLABLE:
        allowed = listed(sorted(_CALLABLE), quote="", most=99)
        raise DataError(f"A formula cannot call '{node.function}'. It can call {allowed}.")
    if not node.keywords:
        return node
    parameters = inspect.signature(_CALLABLE[node.function]).parameters.values()
    names = [_in_r(one.name) for one in parameters if one.kind is not one.VAR_POSITIONAL]
    keywords = []
    for key, value in node.keywords:
        matches = [key] if key in names else [name for name in names if name.startswith(key)]
        if len(matches) != 1:
            offer = f" It takes {listed(names, quote='')}." if names else ""
            raise DataError(f"Here {node.function}() has no argument '{key}'.{offer}")
        keywords.append((matches[0], value))
    first = tuple(value for key, value in keywords if key == "x")
    rest = tuple((key, value) for key, value in keywords if key != "x")
    return Call(node.function, (*first, *node.arguments), rest)


def columns_in(text: str | None, table: Table) -> list[str]:
    """Those that a formula or an expression names."""
    names = (token.text for token in tokenise(text or "", table.names) if token.kind == "name")
    return [name for name in names if name in table.names]

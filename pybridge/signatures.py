"""Where each public name lives, and what it takes.

Both are read from the source, because importing a function loads pandas and `--help` must not wait.
"""

import ast
from functools import cache
from pathlib import Path
from typing import Any

REQUIRED = object()  # in place of a default
_ROOT = Path(__file__).parents[1]


def _statements(path: str) -> list[ast.stmt]:
    return ast.parse((_ROOT / path).read_bytes()).body


HOMES = {
    alias.name: str(statement.module)
    for statement in _statements("pybridge/__init__.pyi")
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}


@cache
def parameters(name: str) -> dict[str, Any]:
    """Of a public function or dataclass, with their defaults; None for any but a plain literal."""
    module = _statements(HOMES[name].replace(".", "/") + ".py")
    definition = next(node for node in module if getattr(node, "name", None) == name)
    if isinstance(definition, ast.ClassDef):
        fields = [node for node in definition.body if isinstance(node, ast.AnnAssign)]
        return {
            ast.unparse(field.target): _default(field.value)
            for field in fields
            if not ast.unparse(field.annotation).startswith(("ClassVar", "KW_ONLY"))
        }
    assert isinstance(definition, ast.FunctionDef)
    taken = definition.args
    names = [argument.arg for argument in (*taken.args, *taken.kwonlyargs)]
    defaults = [_default(node) for node in (*taken.defaults, *taken.kw_defaults)]
    leading = [REQUIRED] * (len(names) - len(defaults))
    return dict(zip(names, leading + defaults, strict=True))


def _default(node: ast.expr | None) -> Any:
    if node is None:
        return REQUIRED
    return node.value if isinstance(node, ast.Constant) else None

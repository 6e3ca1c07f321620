"""No modules import each other at run time, even from inside functions."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.support import ROOT


def run_time_nodes(node):
    yield node
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and ast.unparse(node.test).split(".")[-1] == "TYPE_CHECKING":
        children = node.orelse
    for child in children:
        yield from run_time_nodes(child)


def imported(source, package, modules):
    for node in run_time_nodes(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                child = f"{parent}.{alias.name}"
                yield child if child in modules else parent


def circle_in(folder):
    """The modules of one circle, if there is any."""
    paths = {}
    for path in folder.rglob("*.py"):
        parts = path.relative_to(folder.parent).with_suffix("").parts
        paths[".".join(parts).removesuffix(".__init__")] = path, ".".join(parts[:-1])
    graph = {
        name: set(imported(path.read_text("utf-8"), package, paths))
        for name, (path, package) in paths.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_the_package_has_no_circle():
    assert circle_in(ROOT / "pybridge") == []


@pytest.mark.parametrize(
    ("guard", "expected"),
    [("def late():", {"toy.a", "toy.b", "toy.c"}), ("if TYPE_CHECKING:", set())],
)
def test_a_circle_is_found_unless_it_is_for_types(tmp_path, guard, expected):
    sources = {"a": "import toy.b", "b": "from . import c", "c": f"{guard}\n from toy.a import x"}
    (tmp_path / "toy").mkdir()
    for name, source in sources.items():
        (tmp_path / "toy" / f"{name}.py").write_text(source)
    assert set(circle_in(tmp_path / "toy")) == expected

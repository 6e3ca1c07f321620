"""Everything public has an example in its docstring, and every example runs."""

import doctest
import inspect
import pkgutil
from importlib import import_module

import pytest

import pybridge as pb
from pybridge.results import Result

MODULES = [
    import_module(found.name)
    for found in pkgutil.walk_packages(pb.__path__, "pybridge.")
    if found.name != "pybridge.__main__"
]
DOCTESTS = [
    found
    for module in (pb, *MODULES)
    for found in doctest.DocTestFinder().find(module, globs={"pb": pb})
    if found.examples
]


def descendants(parent):
    for child in parent.__subclasses__():
        yield child
        yield from descendants(child)


def lacks_an_example(thing):
    return ">>>" not in (thing.__doc__ or "")


@pytest.mark.parametrize("example", DOCTESTS, ids=lambda example: example.name)
def test_the_example_runs(example, request, tmp_path, monkeypatch):
    if example.name.startswith("pybridge.rbridge."):
        request.getfixturevalue("r")
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    messages = []
    assert not runner.run(example, out=messages.append).failed, "".join(messages)


def test_every_public_name_has_an_example():
    names = [name for name in pb.__all__ if name != "__version__"]
    assert [name for name in names if lacks_an_example(getattr(pb, name))] == []


def test_every_result_has_an_example():
    results = {one for one in descendants(Result) if not inspect.isabstract(one)}
    assert results
    assert sorted(one.__name__ for one in results if lacks_an_example(one)) == []

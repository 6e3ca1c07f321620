import pytest


@pytest.fixture(autouse=True)
def needs_r(r):
    """Every test in this folder runs R."""

"""Random formulas against lm. benchmarks/formulas.py runs 5,000 others."""

from benchmarks import formulas
from pybridge.formula import matrix as design


def test_random_formulas_give_rs_rows_columns_and_fits():
    found = list(formulas.run(400))
    assert [(text, verdict) for text, verdict in found if verdict.startswith("differ")] == []
    assert sum(verdict == "agree" for _, verdict in found) > 390


def test_a_wrong_coding_of_factors_is_noticed(monkeypatch):
    monkeypatch.setattr(design, "_contrasts", lambda f: [[True] * len(t) for t in f.terms])
    assert any(verdict.startswith("differ") for _, verdict in formulas.run(25))

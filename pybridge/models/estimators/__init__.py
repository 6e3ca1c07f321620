"""The ways to estimate a regression, behind one protocol. `fitting.py` chooses among them."""

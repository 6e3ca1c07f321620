"""Analyses under a stated departure from missing at random."""

"""Synthetic data, deleting values, and how methods do where the truth is known."""

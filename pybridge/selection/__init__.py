"""Screening and selecting a model's variables."""

"""Imputations in files: our own archive, and other programs' long tables."""

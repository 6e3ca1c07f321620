"""Imputing long data by subject."""

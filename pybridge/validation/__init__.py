"""A model's performance in resamples and in other data."""

"""Delta adjustment and its tipping points."""

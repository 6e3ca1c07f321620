"""Finding, installing and running R."""

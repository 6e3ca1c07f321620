"""R's formulas, from text to model matrices."""

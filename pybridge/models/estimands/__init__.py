"""What is asked of a fit: contrasts between its means over a grid of populations."""

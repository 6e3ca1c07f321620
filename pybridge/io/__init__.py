"""Reading and writing data and codebooks."""

"""The index of local sensitivity to nonignorability."""

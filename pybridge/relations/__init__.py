"""What columns say of each other: exact relations, skip patterns, the normal model."""

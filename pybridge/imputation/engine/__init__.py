"""The chains' state, and what a method sees of it."""

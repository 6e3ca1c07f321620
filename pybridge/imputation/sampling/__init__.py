"""Running the chains, and completing what they drew."""

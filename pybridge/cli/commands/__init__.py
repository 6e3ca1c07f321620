"""The commands, in a file for each package whose functions they call."""

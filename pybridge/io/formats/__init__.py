"""From each kind of file to a frame of cells."""

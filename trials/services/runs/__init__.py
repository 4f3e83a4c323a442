"""Live model runs, from the freeze to the files."""

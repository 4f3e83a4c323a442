"""Cases in which default settings once gave a wrong figure, each with its right value."""

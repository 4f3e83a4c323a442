"""All that calls outside. A maker's client is imported only when a run needs it, since each is slow to load."""

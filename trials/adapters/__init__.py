"""Clients of outside services. Each vendor's SDK is slow to load, so it is imported only when a run needs it."""

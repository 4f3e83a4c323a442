"""Keeps writes right when they are long, repeated, stale or made at the same moment."""

"""Helpers for writes that are long, repeated, stale or concurrent."""

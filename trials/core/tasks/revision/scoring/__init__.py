"""Compares an answer with its key."""

"""Reads, always on behalf of a person. A function that takes a study or a scope trusts the one that gave it."""

"""Readers that are scripts: a perfect one, one that slips, and some with a fixed habit."""

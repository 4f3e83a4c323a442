"""Writes corpora. It states each key from what it planted, and never asks the solver."""

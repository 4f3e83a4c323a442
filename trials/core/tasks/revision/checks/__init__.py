"""Corpus checks: whether a corpus is sound, and how well the oracle and the baselines score on it."""

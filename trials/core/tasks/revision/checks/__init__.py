"""Whether a corpus is fit to measure with, and the most that each arm allows on it."""

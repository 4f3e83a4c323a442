"""Scores by model, arm and cap: the tidy files, the table for a paper, and comparisons between runs."""

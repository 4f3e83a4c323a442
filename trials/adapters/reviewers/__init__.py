"""The reviewers that let an answer through, or withhold it."""

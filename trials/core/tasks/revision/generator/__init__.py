"""Corpus generators. Each key comes from the planted facts, never from the solver, which can then check it."""

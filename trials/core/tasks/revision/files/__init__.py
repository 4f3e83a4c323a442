"""Reads and writes files of corpora, answers and packets."""

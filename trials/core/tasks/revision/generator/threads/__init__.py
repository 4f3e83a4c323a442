"""Generates threads. What happens is planned first, then put into words, and then woven into one chat."""

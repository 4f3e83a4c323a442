"""Writes: one function for each thing that a person does. `actor=None` is a command run on the server."""

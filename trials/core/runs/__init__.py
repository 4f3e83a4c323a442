"""A model run: its protocol, its conditions, and one trial with its trace. The services are passed in."""

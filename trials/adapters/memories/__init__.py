"""Memories that need a download, a server or someone else's code. Each loads only when it is asked for."""

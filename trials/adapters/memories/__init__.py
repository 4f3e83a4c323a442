"""Memories that need a download, a server or third-party code. Each loads only when it is asked for."""

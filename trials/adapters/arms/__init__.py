"""Arms that need a download, a server or someone else's code. Each runs only when it is asked for."""

"""What a memory is given, what a reader gets from it, and the methods that need no server."""

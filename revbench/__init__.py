"""What other programs load. Inspect AI names a task after its top-level package, so this one has the bench's name."""

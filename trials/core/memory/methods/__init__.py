"""The built-in memory methods, a file for each. Those that call outside are in `adapters.memories`."""

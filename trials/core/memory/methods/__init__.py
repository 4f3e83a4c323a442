"""The built-in memory methods. Those that call an outside service are in `adapters.memories`."""

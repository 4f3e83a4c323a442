"""The thread generator. It plans events (tracks, plots), phrases them (talk, pairs) and interleaves them (families)."""

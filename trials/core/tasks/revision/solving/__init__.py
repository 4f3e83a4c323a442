"""Works out the right answer from the records, so that a stated key can be checked."""

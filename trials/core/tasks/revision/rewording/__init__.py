"""Have a model reword a corpus of threads, and check that every key still holds."""

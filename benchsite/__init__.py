"""Settings, URLs and the processes that run the bench."""

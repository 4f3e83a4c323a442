"""What a run of any task adds to a report: its calls, times and tokens, and its bundle."""

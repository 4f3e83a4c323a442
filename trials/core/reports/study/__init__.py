"""What a study adds to a report, and its bundle. A revision run's answers are a study's too."""

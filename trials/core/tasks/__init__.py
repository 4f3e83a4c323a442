"""What a reader can be asked to do. `task.py` says what a task is, and each task has a folder."""

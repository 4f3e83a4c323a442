"""Running a bench: setup, background jobs, health checks, backups and purging erased text."""

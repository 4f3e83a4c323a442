"""Keeping a bench running: setting up, jobs, health, backups and the log."""

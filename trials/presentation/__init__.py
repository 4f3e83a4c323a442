"""Helpers that the pages, the admin site and the API share."""

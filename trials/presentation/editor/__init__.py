"""Forms for a history, shared by the admin site and by key corrections."""

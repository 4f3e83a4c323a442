"""Text, JSON, CSV, archives, LaTeX and Markdown. Nothing here knows of a task."""

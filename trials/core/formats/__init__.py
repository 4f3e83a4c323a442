"""File formats that belong to no one task: text, JSON, CSV, archives, LaTeX and Markdown."""

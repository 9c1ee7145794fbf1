"""A report as text, JSON, CSV, Markdown, LaTeX, HTML or an image."""

"""A report as terminal text, JSON, CSV, Markdown or an image."""

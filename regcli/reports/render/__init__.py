"""A report as text, JSON, CSV, Markdown, LaTeX, HTML or an image.

`terminal`, `formats`, `latex` and `html` write a report's sections, and take their figures from `numbers`.
Plots go to `image`, or to `charts` for the terminal, where `placing` and `strokes` decide what is drawn.
Both take round values for their axes from `ticks`.
"""

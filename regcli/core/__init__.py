"""Errors, limits, text and the sections of a report. Standard library only, so that help loads fast."""

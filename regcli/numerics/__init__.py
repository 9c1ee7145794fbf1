"""Summaries, distributions, solvers and threads. Nothing here knows of files or formulas."""

"""Nonlinear least squares: a curve's derivatives, the search for its start, and the descent from there."""

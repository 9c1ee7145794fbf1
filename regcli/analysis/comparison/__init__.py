"""Several fits to the same rows, compared: by option, by solver, by degree, and on a leaderboard."""

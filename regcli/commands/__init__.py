"""One file for each command. These are the Python API."""

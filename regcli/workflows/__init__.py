"""What the commands do. These functions are also the Python API."""

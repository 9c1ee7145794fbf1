"""Training rows: scanned once, then summarised, split and replayed."""

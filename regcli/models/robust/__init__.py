"""Lines that outliers cannot drag."""

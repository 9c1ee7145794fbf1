"""Statistics on arrays: summaries, inference, metrics, splits and dependence."""

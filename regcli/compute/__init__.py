"""Threads, temporary storage and extended precision."""

"""Checkpoint files, and moving their contents in and out of a network."""

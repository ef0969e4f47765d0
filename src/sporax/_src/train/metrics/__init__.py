"""Scores that are gathered batch by batch."""

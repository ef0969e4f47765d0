"""Transforms of any column, and what all transforms share."""

"""Cells that put a loss, a gradient or an optimizer around a network."""

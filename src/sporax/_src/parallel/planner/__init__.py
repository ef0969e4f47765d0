"""Choosing how each operator of a graph is split among devices, and splitting it so."""

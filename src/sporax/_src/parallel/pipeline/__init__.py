"""Cutting a graph into stages that run on devices of their own, one micro-batch after another."""

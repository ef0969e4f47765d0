"""Summaries that TensorBoard opens."""

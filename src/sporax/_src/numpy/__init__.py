"""NumPy's functions on tensors, written with the operators."""

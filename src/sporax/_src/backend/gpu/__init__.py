"""What a GPU needs beyond plain XLA: its compiler's options, and rules for some kernels."""

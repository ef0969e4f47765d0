"""Writing a network to a file that runs without its source."""

"""Writing and running MINDIR files."""

"""The parallel context, process groups and collectives."""

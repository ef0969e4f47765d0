"""Eager code: operators are noted, run when Python needs a value, and compiled when they repeat."""

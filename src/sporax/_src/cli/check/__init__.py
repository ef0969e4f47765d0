"""`sporax check`: predict whether a project runs, without running it."""

"""Where rows come from: Python objects, image sets, text and record files."""

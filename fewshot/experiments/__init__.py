"""Grids of comparisons, defined in a file, that resume and can run on a cluster."""

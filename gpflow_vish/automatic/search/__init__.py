"""Choosing groups of columns, harmonics and spectra from a sample of rows, in NumPy."""

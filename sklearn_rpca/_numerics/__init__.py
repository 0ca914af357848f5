"""The mathematics that the methods share. Imports NumPy and SciPy only."""

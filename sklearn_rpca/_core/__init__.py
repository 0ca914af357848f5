"""The mathematics. Imports NumPy and SciPy only."""

"""Robust kernel fuzzy PCA."""

"""Robust fuzzy PCA."""

"""Exact PCA from running moments."""

"""Recursive PCA and its modified form."""

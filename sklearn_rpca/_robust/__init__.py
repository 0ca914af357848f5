"""Robust fuzzy PCA."""

from . import migration as migration  # Registers the records of older formats.

"""Weighted quantiles, samples, robust scales and limits."""

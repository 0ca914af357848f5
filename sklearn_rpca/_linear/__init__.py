"""Moments of weighted rows, and the linear models that follow from them."""

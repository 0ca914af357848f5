"""Gaussian EM for rows with missing cells."""

"""PCA that gives each cell a membership."""

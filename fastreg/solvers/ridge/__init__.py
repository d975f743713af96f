"""Least squares with an L2 penalty alone. docs/ridge.md describes the methods."""

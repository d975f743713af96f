"""Folds, scores and cross-validation."""

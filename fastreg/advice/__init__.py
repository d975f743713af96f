"""Advice: which penalty suits the data, and what ails a model."""

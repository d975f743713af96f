"""A fitted path, a fitted model and its file."""

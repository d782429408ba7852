"""A fitted model and rows in, a frame out."""

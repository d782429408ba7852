"""Model stacking for tabular data."""

"""Folds, the fits that they call for, and the workers that run those fits."""

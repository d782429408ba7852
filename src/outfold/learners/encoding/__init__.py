"""A raw frame as arrays. Nothing here reads the target, so one encoding serves all folds."""

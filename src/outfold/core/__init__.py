"""Tasks, objectives, metrics, folds and standard errors: arrays in, arrays out."""

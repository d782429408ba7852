"""Members, and how a user's own estimator is checked, fitted and asked for predictions."""

"""The built-in members: how each is trained, and the predictor that it leaves."""

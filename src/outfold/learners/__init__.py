"""The built-in members, and the features that they derive."""

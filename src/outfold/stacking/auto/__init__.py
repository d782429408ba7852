"""AutoStack: the built-in learners, stacked within a time budget."""

"""AutoStack: a portfolio of built-in learners, stacked inside a time budget."""

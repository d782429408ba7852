"""The ways in: stackers, graphs, the search and AutoStack."""

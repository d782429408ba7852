"""Containers, schemas, the profile of a table, and reading and writing files."""

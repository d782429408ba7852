"""StackSearch: choosing the meta model and its members among a user's candidates."""

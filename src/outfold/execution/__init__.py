"""Jobs, the schedules and budgets that choose them, and the workers that run them."""

"""From a table of OOF predictions to a combiner, a fitted stack and the fit's result."""

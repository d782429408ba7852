"""Stacks that the user spells out, and the one way in which every stack predicts."""

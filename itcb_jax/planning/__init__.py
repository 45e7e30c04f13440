"""Backward induction over factored state spaces: exact and optimistic."""

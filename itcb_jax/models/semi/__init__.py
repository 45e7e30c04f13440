"""Semi-bandits: an action is a set of items, and each chosen item shows its outcome."""

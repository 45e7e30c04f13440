"""Decision rules, one file an agent or family."""

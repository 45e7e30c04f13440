"""The least Bayesian regret of any agent on independent arms. docs/floor.md has the proofs."""

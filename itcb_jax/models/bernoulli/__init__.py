"""The Bernoulli bandit: a tabular MDP with one state and one step, with arms for actions."""

"""The logistic bandit, whose posterior has no closed form."""

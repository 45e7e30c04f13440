"""The linear Gaussian bandit (section 5.1) and its contextual and Gaussian-process forms."""

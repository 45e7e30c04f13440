"""Priors, environments and confidence sets, one folder a model."""

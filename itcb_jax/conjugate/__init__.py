"""Conjugate families: update, sample, information and evidence."""

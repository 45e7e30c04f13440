"""Tabular MDPs that never end. A period is one step."""

"""Tabular (section 5.2) and factored (section 5.3) MDPs. A tabular MDP has one factor."""

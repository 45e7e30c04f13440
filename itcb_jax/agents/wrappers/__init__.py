"""Agents that change how, or from what, another agent learns."""

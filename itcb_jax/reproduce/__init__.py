"""Checks of the paper's claims against data, and the report of them."""

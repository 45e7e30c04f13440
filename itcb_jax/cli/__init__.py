"""The ``itcb`` command."""

"""Exports, until they move into `__init__`."""

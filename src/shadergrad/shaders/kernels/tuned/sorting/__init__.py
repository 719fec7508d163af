"""Stable sorts for the compute stage."""

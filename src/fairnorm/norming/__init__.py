"""Demographic norms."""

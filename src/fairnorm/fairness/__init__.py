"""Differential item functioning (DIF)."""

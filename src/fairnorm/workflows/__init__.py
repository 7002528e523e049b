"""Analyses that chain the layers below: ability, and the study file."""

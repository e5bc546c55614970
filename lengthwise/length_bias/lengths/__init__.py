"""Measuring how far length gives the label away."""

"""Cutters: each selects by the scores within a budget, and rebuilds the text."""

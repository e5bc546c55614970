"""Removing length bias from training rows."""

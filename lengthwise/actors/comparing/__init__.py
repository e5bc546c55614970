"""The steps of the `compare` commands."""

"""The `compare` pipelines."""

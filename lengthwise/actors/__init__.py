"""Stages for actor pools: each loads its model once and maps an Arrow table to an Arrow table."""

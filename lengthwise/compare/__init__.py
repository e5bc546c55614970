"""The `compare` commands, and the folder of runs that they keep."""

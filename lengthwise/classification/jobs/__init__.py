"""The commands that train, run, judge and export a classifier."""

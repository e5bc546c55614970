"""One file for each comparison. Its `run` does the work.

- `models`: whether a new model is worse than the old one
- `shortening`, `layers`: what shortening costs, by method and by attention layer
- `remedies`: which remedy for length bias works
- `augmentation`: whether generated rows help
"""

"""One file for each comparison. Its `run` does the work.

- `shortening`, `layers`: what shortening costs, by method and by attention layer
- `remedies`: which remedy for length bias works
- `augmentation`: whether generated rows help
"""

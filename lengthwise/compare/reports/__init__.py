"""The page of each comparison.

- `shortening`, `layers`, `remedies`, `augmentation`: one for each command
- `notes`: remarks that they share
"""

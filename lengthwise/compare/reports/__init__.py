"""The page of each comparison.

- `models`, `shortening`, `layers`, `remedies`, `augmentation`: one for each command
- `notes`: remarks that they share
"""

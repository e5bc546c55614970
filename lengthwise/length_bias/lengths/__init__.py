"""Statistics of the classes' lengths. All are computed from one histogram.

- `histogram`: the rows of each class and length
- `overlap`, `audit`: how far the classes' lengths overlap, and the verdict on that
- `classifier`, `measuring`: the length-only classifier, and its saved form
- `partitions`: a model's accuracy where length helps, and where it misleads
- `matching`, `skew`: making the classes' lengths alike, or different
"""

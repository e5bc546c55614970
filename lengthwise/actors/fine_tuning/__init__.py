"""A training worker, for classifiers and generators alike.

- `worker`: what each worker does
- `shuffled_rows`: the training rows on disk, in shuffled order
- `checkpoints`: saving a run, and continuing it on either engine
"""

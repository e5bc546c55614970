"""One file for each of the generator's commands. Its `run` does the work.

- `train_generator`, `generate`, `evaluate_generated`: training a generator, writing texts and measuring them
- `augment`, `new_rows`: filling out rare classes, and the part that `compare augmentation` shares
"""

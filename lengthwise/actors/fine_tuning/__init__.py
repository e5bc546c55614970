"""A training worker, with its shuffled rows and its checkpoints."""

"""Fine-tuning, as far as classifiers and generators have it in common.

- `loop`, `learner`: the training loop, and what it asks of a model
- `examples`, `sharding`: batches of like length, and each worker's shard of them
"""

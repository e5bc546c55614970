"""Fine-tuning, as far as classifiers and generators have it in common."""

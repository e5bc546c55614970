"""Training, running and judging classifiers."""

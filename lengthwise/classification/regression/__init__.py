"""Regression: a number as the target. It is one more task, and runs through the same stages.

- `task`: the loss, the units, and what stands in for a decision
- `evaluation`: RMSE, MAE and Spearman's correlation, and how scores follow length
- `reports`: what `train` and `evaluate` print and draw
"""

"""Evaluating a classifier, from counts that can be summed over batches.

- `evaluator`: running a classifier over labelled rows
- `prediction_column`: reading predictions that were made elsewhere
- `metrics`, `outcomes`: accuracy, F1, AUC, calibration and confusions
- `bootstrap`: confidence intervals for macro-F1
"""

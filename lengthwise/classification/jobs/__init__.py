"""One file for each of the classifier's commands. Its `run` does the work.

- `train`, `predict`, `predict_text`, `evaluate`: training a classifier, and using it
- `check_labels`: finding labels that are likely to be wrong
- `export`: writing a classifier as ONNX
"""

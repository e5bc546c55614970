"""What the classifier's commands print and write.

- `training`, `model_card`: the summary of `train`, and the README in a model's folder
- `evaluation`, `evaluation_page`: the lines of `evaluate`, and its page
- `label_issues`: the lines of `check-labels`
"""

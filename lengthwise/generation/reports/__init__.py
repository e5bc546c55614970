"""What the generator's commands print and write.

- `augmentation`, `evaluation`: the lines of `augment` and `evaluate-generated`
- `model_card`: the README in a generator's folder
"""

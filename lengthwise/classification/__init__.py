"""The classifier: a list of stages, with its task, its decision, its training and its folder.

`spec` is the model, `running` classifies with it, and `training` makes it. The stages are in `stages`.
"""

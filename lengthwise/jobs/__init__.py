"""What every job shares. A job checks its options, reads, runs steps on an engine, and writes.

- `run`, `guard`: one call of a job, and the check that it overwrites none of the user's files
- `inputs`, `input_columns`: its inputs, and their text and label columns
- `split`, `templates`: which rows train, which validate, and which fold each falls into
- `row_output`, `model_output`: writing rows or a model's folder, so that an interrupted run continues
- `best_share`, `mirror`: keeping the best rows, and an output file for each input file
- `fine_tuning`, `linear_training`: training a network or the linear model on an engine
- `language_checks`: warning that a model doesn't know the input's language
- `inspect`, `commands`: the one command that belongs to no feature
"""

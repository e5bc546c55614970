"""The linear model: logistic regression over hashed n-grams, compiled with numba.

- `model`, `version_1`: a fitted model, and the features of older stored ones
- `featuriser`, `features`, `occurrences`, `characters`, `hashing`, `constants`: from a text's bytes to its
  n-grams
- `fitting`, `tuning`, `rows`, `folds`: training it, choosing its settings, its rows and their folds
- `learner`, `descent`, `spool`, `vectors`: AdaGrad over rows on disk
- `terms`, `shares`, `clauses`: how much each word and clause adds to an answer
"""

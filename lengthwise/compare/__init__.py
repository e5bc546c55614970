"""The `compare` commands, which train variants side by side, or set two models against each other.

- `settings`, `commands`: the options, and the commands that take them
- `jobs/`, `reports/`: one file for each comparison, and its page
- `variants`, `variant_runs`: training one variant, and all of them, one to a worker
- `folder`, `stored_rows`: the finished runs, and the rows that the variants share
- `layer_trial`, `remedy_scores`, `paired`: the measurements of `compare layers`, `remedies` and `models`
"""

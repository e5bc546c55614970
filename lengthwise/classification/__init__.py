"""Training, running and evaluating a classifier, which is a list of stages.

- `settings`, `commands`: the options, and the commands that take them
- `jobs/`, `reports/`: one file for each command, and what the commands print
- `stages/`: the linear model, the embeddings and the transformer
- `spec`: a trained classifier as data, and its folder
- `task`, `labels`, `objective`: one label a row or several, the labels' values, class weights and the metric
- `calibration`, `decision`, `abstaining`: from logits to probabilities, and from probabilities to an answer
- `rejection`, `withholding`: rows that are out of scope, and choosing which rows get no answer
- `drift`, `profiling`: whether new rows differ from the held-out ones
- `regression/`: a number as the target
- `rows`, `label_stats`, `label_checks`, `rebalanced_rows`: gathering, counting and checking the labelled rows
- `training`, `context`, `sample`: the one training path, what it gives a stage, and the rows used for tuning
- `training_output`: training into a folder, with the figures and the record
- `routing`: which rows a later stage reads, and whether that stage is kept
- `cross_fitting`: out-of-fold scores, for `check-labels`
- `length_check`: whether a trained model relies on length
- `batch`, `inference`, `short_texts`: running texts through the stages
- `predictions`, `explanations`: what `predict` adds to a row, and the clauses that decided it
- `in_process`: the same for `Classifier` and the server, without an engine
- `evaluation/`: metrics, and accumulating them over batches
"""

"""`predict --text`: classifying one text, and printing the answer."""

import json
from typing import Any

from lengthwise.actors import chained
from lengthwise.actors.labelled_rows import row_columns
from lengthwise.classification.commands import Predict
from lengthwise.classification.in_process import text_table
from lengthwise.classification.inference import classifying_steps
from lengthwise.classification.predictions import AddPredictions
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.errors import UsageError
from lengthwise.reports.result import Result

_FOR_FILES = (
    "output",
    "only",
    "min_score",
    "text_column",
    "pair_column",
    "column_prefix",
    "limit",
    "keep_top",
    "by",
    "rejected",
    "mirror",
    "fail_on_drift",
)


def predict_one_text(options: Predict, spec: ClassifierSpec) -> Result:
    """Classify `--text`, and return the columns that a row of a file would get."""
    if unused := [name for name in _FOR_FILES if name in options.model_fields_set]:
        raise UsageError(
            f"--{unused[0].replace('_', '-')} is for a file. Leave it out, or give IN and no --text."
        )
    if spec.texts_per_row == 2 and options.pair is None:
        raise UsageError('This model was trained on pairs of texts. Give the second one as --pair "...".')
    if spec.texts_per_row == 1 and options.pair is not None:
        raise UsageError("This model was trained on single texts, not pairs. Leave out --pair.")
    table = text_table([options.text], None if options.pair is None else [options.pair])
    steps = classifying_steps(spec, row_columns(table.num_columns), options.half, options.explain)
    add_predictions = AddPredictions(
        spec, all_scores=options.all_scores, explain=options.explain, top=options.top
    )
    table = add_predictions(chained(steps, "cpu" if options.gpus_per_worker == 0 else None)(table))
    (row,) = table.select([field.name for field in add_predictions.fields]).to_pylist()
    if row.get("score", row["prediction"]) is None:
        raise UsageError("The --text is blank, so there is nothing to classify.")
    row = json.loads(json.dumps(row, default=str))  # JSON has no dates or decimals
    return Result(row, answer=_answer_lines(row))


def _answer_lines(row: dict[str, Any]) -> list[str]:
    prediction = row["prediction"]
    if "score" not in row:
        lines = [f"{prediction:.4g}"]
    elif row.get("out_of_scope"):
        lines = ["Out of scope: the text is unlike the training rows"]
    elif prediction is None:
        lines = [f"No answer: the model abstains (score {row['score']:.3f})"]
    elif isinstance(prediction, list):
        lines = [f"{', '.join(map(str, prediction)) or 'No label'} (highest score {row['score']:.3f})"]
    else:
        lines = [f"{prediction} (score {row['score']:.3f})"]
    scores = row.get("scores") or dict(zip(row.get("top_labels", ()), row.get("top_scores", ()), strict=True))
    lines += [f"  {score:.3f}  {label}" for label, score in sorted(scores.items(), key=lambda item: -item[1])]
    if "evidence" in row:
        lines.append(f"Answered by the {row['answered_by']} stage. The clauses that decided, by weight:")
        for clause in row["evidence"]:
            label = f" for {clause['label']}" if "label" in clause else ""
            lines.append(f"  {clause['weight']:+.2f}{label}  {clause['text']!r}")
    return lines

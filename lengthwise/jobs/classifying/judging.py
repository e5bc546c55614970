"""Running a classifier over labelled rows, and adding up how it did."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step, arrow
from lengthwise.actors.classifying import PREDICTED, PROBABILITIES, TOKENS_READ, by_label, only_answers
from lengthwise.actors.encoding import CUT, class_numbers
from lengthwise.actors.labelled_rows import PART_NAMES
from lengthwise.actors.linear import ROUTED
from lengthwise.core.labels import sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.jobs.classifying.predict import classifying_steps
from lengthwise.jobs.common.labelled import LabelledRows
from lengthwise.methods.classifying.description import Description
from lengthwise.methods.classifying.metrics import scores_of, tally_answers
from lengthwise.methods.lengths.partitions import Answers


def answer_tables(
    rows: LabelledRows, part: int, model: Description, half: bool, progress: Progress
) -> Iterator[pa.Table]:
    total = rows.rows[PART_NAMES[part]]
    progress.step(f"Classifying the {PART_NAMES[part]} rows", total)
    steps = [*classifying_steps(model, rows.columns, half), Step.ready(only_answers)]
    for table in rows.part(part).map(steps, total).tables():
        yield table
        progress.advance(len(table))


def judge(
    rows: LabelledRows, part: int, model: Description, half: bool, progress: Progress, all_tokens: int
) -> tuple[dict[str, Any], Answers]:
    """The scores, and the rows by label, answer and length. `all_tokens` are those of the whole texts."""
    by_class = model.labels_matching(set(rows.counts[part]))
    labels, names = sorted_labels(set(by_class)), np.array(by_class, object)
    numbers = np.array([labels.index(label) for label in by_class])
    answers, counts, tally = Answers(), Counter[str](), np.zeros(1)
    for table in answer_tables(rows, part, model, half, progress):
        truths, predicted = class_numbers(table, labels), table[PREDICTED].to_numpy()
        probabilities = by_label(arrow.matrix(table[PROBABILITIES]), by_class, labels)
        tally = tally + tally_answers(probabilities, truths, numbers[predicted])
        answers.update(
            zip(table["label"].to_pylist(), names[predicted], table["length"].to_pylist(), strict=True)
        )
        routed = table[ROUTED].to_numpy()
        counts.update({name: int(table[name].to_numpy().sum()) for name in (TOKENS_READ, CUT, ROUTED)})
        counts["linear right"] += int((numbers[predicted] == truths)[~routed].sum())
    scores = scores_of(tally, labels)
    easy = scores["rows"] - counts[ROUTED]
    return scores | {
        "share_of_tokens_read": counts[TOKENS_READ] / max(all_tokens, 1),
        "rows_cut": counts[CUT],
        "answered_by": {"linear": easy, "transformer": counts[ROUTED]},
        "accuracy_of_linear_answers": counts["linear right"] / easy if easy else None,
    }, answers

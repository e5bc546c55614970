"""What the reader decided about an input."""

import json
from collections import Counter
from typing import Any

from lengthwise.core.columns import UnclearColumn, find_label
from lengthwise.core.labels import label_name, sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.corpus.edits import one_spelling
from lengthwise.corpus.json_files import json_lines
from lengthwise.corpus.naming import Named
from lengthwise.corpus.reader import Corpus


def inspected(corpus: Corpus, named: Named, rows: int, progress: Progress) -> dict[str, Any]:
    """A column that is unclear is a question here, not an error."""
    found: dict[str, Any] = corpus.files[0].decisions() | {
        "files": len(corpus.files),
        "rows": corpus.rows,
        "columns": corpus.schema.names,
        **dict.fromkeys(("text_column", "pair_column", "label_column", "labels")),
        "questions": [],
    }
    try:
        named = named.completed(corpus, progress, with_label=True)
        texts = named.any_texts_in(corpus.schema)
        found |= {"text_column": texts.text, "pair_column": texts.pair}
        found["label_column"] = find_label(corpus.schema.names, texts, named.label).label
    except UnclearColumn as question:
        found["questions"].append(str(question))
    if column := found["label_column"]:
        counts = corpus.value_counts(column)
        spellings, notices = one_spelling([counts])
        for notice in notices:
            progress.notice(notice)
        labels: Counter[Any] = Counter()
        for value, count in counts.items():
            labels[spellings.get(value) or label_name(value)] += count
        found["unlabelled_rows"] = labels.pop(None, 0)
        found["labels"] = {label: labels[label] for label in sorted_labels(labels)}
        corpus = corpus.respelled(column, spellings)
    return found | {"first_rows": list(map(json.loads, json_lines(corpus.head(rows))))}

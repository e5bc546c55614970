"""How `train` treats rows that are marked as generated."""

import numpy as np
import pytest
from support import BERT_TINY, topic_rows

import lengthwise
from lengthwise.actors.labelled_rows import TRAIN, VALIDATION
from lengthwise.classification.commands import Train
from lengthwise.classification.rows import LabelledRows
from lengthwise.core.progress import SILENT
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import Holdout


def marked(rows, prefix=""):
    """Each row, and after it one that is written from it."""
    return [
        row | {"text": f"{edit} {n}", f"{prefix}source_row": n, f"{prefix}edit": edit}
        for n, row in enumerate(rows)
        for edit in ("original", "generated")
    ]


def gathered(data, **options):
    run = Run(Train.of(data=data, output="model", **options), SILENT, False)
    rows = LabelledRows.gather(run.labelled("data", "validation"), Holdout(0.3), run.engine, SILENT)
    return [
        {row["text"]: row["fold"] for table in rows.part(part).tables() for row in table.to_pylist()}
        for part in (TRAIN, VALIDATION)
    ]


@pytest.mark.parametrize(("prefix", "group"), [("", None), ("new_", None), ("", "author")])
def test_they_follow_their_source_and_never_validate(prefix, group):
    rows = [row | {"author": n // 4 if n % 2 else None} for n, row in enumerate(topic_rows(200))]
    training, held_out = gathered(marked(rows, prefix), group_column=group)
    assert 30 < len(held_out) < 90 and all(text.startswith("original") for text in held_out)
    for n in range(200):
        assert training.get(f"generated {n}") == training.get(f"original {n}")
        assert (f"original {n}" in training) != (f"original {n}" in held_out)


def test_a_validation_file_loses_them_too():
    _, held_out = gathered(topic_rows(30), validation=marked(topic_rows(9)))
    assert set(held_out) == {f"original {n}" for n in range(9)}


def test_they_leave_a_class_as_rare_as_it_was():
    """No word tells the real rows apart, so a calibrated model gives each class its real share."""
    draw = np.random.default_rng(0)
    texts = [" ".join(draw.choice(list("abcdefghij"), 6)) for _ in range(1800)]
    rows = [
        {"text": text, "label": "rare" if n < 900 else "usual", "source_row": n}
        | {"edit": "generated" if n < 800 else "original"}
        for n, text in enumerate(texts)
    ]
    options = {"linear": True, "model": BERT_TINY, "quiet": True}
    with pytest.warns(UserWarning):
        assert lengthwise.train(rows, "auto", **options)["metric"] == "macro-f1"
        lengthwise.train(rows, "model", class_weight="none", **options)
    shares = lengthwise.Classifier.load("model").predict_proba(texts[800:]).mean(axis=0)
    assert shares[0] == pytest.approx(0.1, abs=0.04)

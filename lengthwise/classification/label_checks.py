"""Checks of the rows and their labels, before any training."""

import re
from collections import Counter
from collections.abc import Mapping, Set

from lengthwise.actors.labelled_rows import PART_NAMES, TEST, TRAIN, VALIDATION
from lengthwise.classification.label_stats import LabelStats
from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import FEW_CLASSES, MAX_CLASSES, sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.jobs.split import ALSO_IN_TRAINING, UNLABELLED, WITHOUT_TEXT

_FRACTION = re.compile(r"-?\d*[.,]\d+(e-?\d+)?")
_ID_COLUMN = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|index|url))$|[a-z]I[dD]$")
_ID_SHARE = 0.9  # labels may be ids if there are more than this many per row
_LONGEST_NAME = 40  # labels with a higher mean length, in characters, may be free text


def check_rows(
    label_stats: LabelStats,
    label_columns: Mapping[int, str],
    progress: Progress,
    may_be_joined: bool,
    multi_label: bool,
) -> None:
    """Refuse rows without a label, and warn about rows that are left out and labels that look wrong.

    `label_columns` names the label column of each part that was given. `may_be_joined` is False if the user
    has said that each cell holds one label, with `--label-separator none`.
    """
    for part, column in label_columns.items():
        parts = [part, VALIDATION] if part == TRAIN and VALIDATION not in label_columns else [part]
        name, total = (
            PART_NAMES[part],
            sum(rows for (row_part, _), rows in label_stats.rows.items() if row_part in parts),
        )
        blank = sum(label_stats.rows[row_part, WITHOUT_TEXT] for row_part in parts)
        if total == blank:
            raise UsageError(f"There are no {name} rows" + (" with a text." if blank else "."))
        if unlabelled := sum(label_stats.labels[row_part, None] for row_part in parts):
            raise UsageError(
                f"{unlabelled:,} of the {total:,} {name} rows have no label in {column!r}. "
                "Label or remove them, or give --empty-labels skip."
            )
        skipped = sum(label_stats.rows[row_part, UNLABELLED] for row_part in parts)
        if total == blank + skipped:
            raise UsageError(
                f"No {name} row has a label in {column!r}. Name another --label-column, or label the rows "
                "with `lengthwise label`."
            )
        if skipped:
            hint = " If no label applies to them, give --empty-labels keep." if multi_label else ""
            progress.warn(
                f"{skipped:,} of the {total:,} {name} rows have no label in {column!r}, and are left "
                f"out.{hint}"
            )
        if blank:
            progress.warn(f"{blank:,} of the {total:,} {name} rows have no text, and are left out.")
        if repeated := label_stats.rows[part, ALSO_IN_TRAINING]:
            progress.warn(
                f"{repeated:,} of the {total:,} {name} rows are training rows too. They would flatter the "
                "model, so they are left out of its figures."
            )
    training, test = label_stats.labels_of(TRAIN), label_stats.labels_of(TEST)
    if may_be_joined and (joined := _joined_labels(training.keys())):
        progress.warn(
            f"Labels such as {listed(joined[:2])} look like several for one row. Each combination counts as "
            "a class of its own, unless you give --label-separator."
        )
    if test.keys() & training.keys() and (unknown := sorted_labels(test.keys() - training.keys())):
        progress.warn(
            f"No training row has the labels {listed(unknown)}. The test rows that have them "
            f"({sum(test[name] for name in unknown):,}) count as wrong."
        )


def check_labels(counts: list[Counter[str]], column: str, are_classes: bool = False) -> None:
    """Refuse labels that are not classes, and held-out rows whose labels don't fit the training rows'."""
    labels = set(counts[TRAIN])
    _check_classes(labels, (counts[TRAIN] + counts[VALIDATION]).total(), column, are_classes)
    known = listed(sorted_labels(labels))
    if unknown := sorted_labels(set(counts[VALIDATION]) - labels):
        raise UsageError(
            f"The validation rows have the labels {listed(unknown)}, which no training row has (those have "
            f"{known}). Add training rows for them, or remove those validation rows."
        )
    if counts[TEST] and labels.isdisjoint(counts[TEST]):
        raise UsageError(
            f"The test rows have the labels {listed(sorted_labels(counts[TEST]))}, which no training row has "
            f"(those have {known}). Give the classes the same names in both files."
        )


def _check_classes(labels: Set[str], rows: int, column: str, are_classes: bool) -> None:
    if len(labels) <= (MAX_CLASSES if are_classes else FEW_CLASSES):
        return
    if len(fractions := sorted(filter(_FRACTION.fullmatch, labels))) > FEW_CLASSES:
        raise UsageError(
            f"The labels are {len(labels):,} different numbers, such as {fractions[0]}. This needs "
            "classes: group the values, or check --label-column. `train` and `Regressor` predict such "
            "numbers."
        )
    characters = "".join(labels)
    is_mostly_digits = 2 * sum(map(str.isdecimal, characters)) >= sum(map(str.isalnum, characters))
    if len(labels) > MAX_CLASSES:
        reason = f"A model can have {MAX_CLASSES:,} at most."
    elif len(labels) > _ID_SHARE * rows and (is_mostly_digits or _ID_COLUMN.search(column)):
        reason = "They look like ids."
    elif 2 * len(labels) > rows and len(characters) > _LONGEST_NAME * len(labels):
        reason = "They look like free text."
    else:
        return
    raise UsageError(
        f"The {rows:,} training rows have {len(labels):,} different labels in {column!r}. {reason} "
        "Check --label-column."
    )


def _joined_labels(labels: Set[str]) -> list[str]:
    """Return the labels that consist of other labels joined by a separator."""
    pieces = {label: set(map(str.strip, re.split("[,;|]", label))) for label in labels}
    return sorted(
        label
        for label, parts in pieces.items()
        if len(parts) > 1 and parts <= labels and not _FRACTION.fullmatch(label)
    )

"""The figures and the summary of `label`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.core.columns import listed
from lengthwise.core.intervals import wilson_interval
from lengthwise.labelling.answers import NOT_ASKED, TeacherAnswers
from lengthwise.labelling.label_set import LabelSet
from lengthwise.labelling.proof import Proof
from lengthwise.reports.formatting import in_cell

NO_PROMISE = (
    "These labels come from the classes' names alone, and nothing is promised of them. Check a sample, or "
    "give a --teacher."
)

_MIN_SAMPLE = 20  # of a label's rows, for a figure of its own
_SHOWN_LABELS = 20


def label_counts(labels: LabelSet, classes: Ints, copies: Ints) -> dict[str, dict[str, Any]]:
    rows = np.bincount(classes[classes >= 0], copies[classes >= 0], len(labels))
    return {name: {"rows": int(count)} for name, count in zip(labels.names, rows, strict=True)}


def teacher_figures(
    answers: TeacherAnswers, proof: Proof, given: Ints, agreement: float, confidence: float
) -> dict[str, Any]:
    """`given` holds all of the teacher's answers that the output uses."""
    teacher, copies = answers.teacher, answers.copies
    final = np.where(given == NOT_ASKED, proof.classes, given)
    by_label, from_teacher = (
        label_counts(teacher.labels, final, copies),
        label_counts(teacher.labels, given, copies),
    )
    for number, (name, figures) in enumerate(by_label.items()):
        figures["from_teacher"] = from_teacher[name]["rows"]
        figures |= _label_agreement(proof, number, figures["from_teacher"] / max(figures["rows"], 1))
    return {
        "teacher": teacher.name,
        "agreement": proof.agreement,
        "target": agreement,
        "confidence": confidence,
        "target_met": proof.is_met,
        "calls": answers.asked - answers.reused + teacher.wasted_calls,
        "texts_asked": answers.asked,
        "answers_reused": answers.reused,
        "calls_needed": None if math.isinf(proof.calls_needed) else math.ceil(proof.calls_needed),
        "max_calls": answers.max_calls,
        "random_checks": len(proof.drawn),
        "rows_from_teacher": sum(each["rows"] for each in from_teacher.values()),
        "rows_without_label": int(copies[final < 0].sum()),
        "texts_cut": teacher.usage["texts_cut"],
        "prompt_tokens": teacher.usage.get("prompt_tokens"),
        "completion_tokens": teacher.usage.get("completion_tokens"),
        "answers": answers.store.path and str(answers.store.path),
        "never_found": [name for name, figures in from_teacher.items() if not figures["rows"]],
        "labels": by_label,
    }


def _label_agreement(proof: Proof, number: int, teacher_share: float) -> dict[str, Any]:
    """Estimate the agreement of the rows that have a label, from the random checks of the student's rows."""
    if teacher_share == 1:
        return {"agreement": 1.0, "agreement_interval": [1.0, 1.0]}
    units, weights = np.array(list(proof.drawn), np.int64), np.array(list(proof.drawn.values()))
    # An early draw may be of a kind of row that went to the teacher later.
    counts = (proof.classes[units] == number) & (
        proof.sureness[units] >= proof.sureness[proof.open].min(initial=np.inf)
    )
    weights, is_right = weights[counts], proof.answers.given[units[counts]] == number
    if not counts.any() or (sample := weights.sum() ** 2 / (weights @ weights)) < _MIN_SAMPLE:
        return {"agreement": None, "agreement_interval": None}
    share = float(weights @ is_right / weights.sum())
    of_student = [share, *wilson_interval(share * 10**6, 10**6, 10**6 / sample)]
    estimate, *interval = (teacher_share + (1 - teacher_share) * value for value in of_student)
    return {"agreement": estimate, "agreement_interval": interval}


def teacher_lines(figures: Mapping[str, Any]) -> list[str]:
    with_text, bound = (
        figures["rows"] - figures["rows_without_text"],
        math.floor(1000 * figures["agreement"] + 1e-6) / 1000,
    )
    lines = [
        f"With {100 * figures['confidence']:g}% confidence, at least {bound:.1%} of the rows have the "
        "teacher's label",
        "That is agreement with this teacher and prompt, and not accuracy",
        f"The teacher was asked about {figures['texts_asked']:,} texts for {with_text:,} rows "
        f"({figures['texts_asked'] / with_text:.1%}), of which {figures['random_checks']:,} were random "
        "checks",
    ]
    tokens = ""
    if figures["prompt_tokens"] is not None:
        tokens = (
            f", for {figures['prompt_tokens']:,} prompt and {figures['completion_tokens'] or 0:,} completion "
            "tokens"
        )
    reused = f", and reused {figures['answers_reused']:,} stored answers" if figures["answers_reused"] else ""
    lines.append(f"This run made {figures['calls']:,} calls{tokens}{reused}")
    if figures["texts_cut"]:
        lines.append(f"{figures['texts_cut']:,} of its texts were cut to --max-characters")
    if figures["rows_without_label"]:
        lines.append(
            f"The teacher gave no valid label for {figures['rows_without_label']:,} rows. They have no "
            "prediction, and count as disagreeing"
        )
    if figures["answers"]:
        path = Path(figures["answers"])
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        lines.append(f"The answers are kept in {shown}")
    return lines


def teacher_warnings(figures: Mapping[str, Any]) -> list[str]:
    warnings = []
    if not figures["target_met"]:
        cure = (
            "The teacher gives too many rows no valid label for that. Improve the labels' descriptions, or "
            "use another."
        )
        if figures["calls_needed"] is not None:
            needed = max(figures["calls_needed"], (figures["max_calls"] or 0) + 1)
            cure = (
                f"That needs about {float(f'{needed:.2g}'):,.0f} calls in all, or fewer if the student "
                "learns more. Raise --max-calls, and add --overwrite: the answers so far are reused."
            )
        warnings.append(f"An agreement of {100 * figures['target']:g}% was not proved. {cure}")
    if figures["never_found"]:
        warnings.append(
            f"The teacher gave no row the labels {listed(figures['never_found'], 20)}, though the rows that "
            "are most like their names were asked about."
            if figures["target_met"]
            else f"The teacher gave no row the labels {listed(figures['never_found'], 20)}."
        )
    return warnings


def label_table(by_label: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    shown, heading = list(by_label.items()), "label"
    if len(shown) > _SHOWN_LABELS:
        shown = sorted(shown, key=lambda entry: -entry[1]["rows"])[:_SHOWN_LABELS]
        heading = f"commonest {_SHOWN_LABELS} of {len(by_label):,} labels"
    if "agreement" not in shown[0][1]:
        return [[heading, "rows"], *([name, f"{each['rows']:,}"] for name, each in shown)]
    return [[heading, "rows", "from the teacher", "agreement (95% interval)"]] + [
        [
            name,
            f"{each['rows']:,}",
            f"{each['from_teacher']:,}",
            "too few checks"
            if each["agreement"] is None
            else in_cell(each["agreement"], each["agreement_interval"]),
        ]
        for name, each in shown
    ]

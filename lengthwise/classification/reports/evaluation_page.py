"""The page of `evaluate --report`."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lengthwise.classification.reports.evaluation import (
    MANY_CLASSES,
    abstaining_lines,
    class_table,
    evaluation_lines,
    worst_mistakes,
)
from lengthwise.classification.settings import STAGES, ClassifierSettings
from lengthwise.reports.formatting import with_interval
from lengthwise.reports.page import Cell, Matrix, Page, Section, Tone
from lengthwise.reports.plots import Line, Panel

_GOOD_SHARE = 0.7
_UNFOLDED_LABELS = 5
_MAX_MATRIX_CLASSES = 100
_NEIGHBOURS = 4  # the next class in the matrix is the one most confused with this many before it


def evaluation_page(result: dict[str, Any], title: str, warnings: Sequence[str], next_step: str) -> Page:
    judgement, tone = _judgement(result)
    return Page(
        title=title,
        verdict=[*judgement, *abstaining_lines(result), *warnings, next_step],
        tone="caution" if warnings and tone == "good" else tone,
        sections=[
            Section("The commonest mistakes", worst_mistakes(result)),
            Section(
                "All figures",
                [line.strip() for line in evaluation_lines(result, with_lengths=True)],
                is_folded=True,
            ),
        ],
        panels=_panels(result) if result["calibration"] else [],
        caption=_caption(result),
        matrix=_matrix(result),
        table=class_table(result, whole=True),
        table_heading="Each label",
        unfolded_rows=_UNFOLDED_LABELS if len(result["classes"]) > MANY_CLASSES else None,
        notes=[],
    )


def _judgement(result: dict[str, Any]) -> tuple[list[str], Tone]:
    """Judge a model by how much of the way it goes from a baseline that reads nothing to a perfect score."""
    rows = result["rows"]
    if "micro_f1" in result:
        counts = np.sort([of_class["rows"] for of_class in result["classes"].values()])[::-1]
        always_given = np.arange(1, len(counts) + 1)
        baseline = float((2 * counts.cumsum() / (rows * always_given + counts.sum())).max())
        score, name, is_better = result["micro_f1"], "the commonest labels", result["micro_f1"] > baseline
        figure = f"Its micro-F1 is {score:.1%}"
    else:
        score, baseline = result["accuracy"], result["majority_accuracy"]
        name, is_better = "the commonest class", result["beats_majority"]
        figure = f"Its accuracy is {with_interval(score, result['accuracy_interval'])}"
    comparison = f"{figure} on {rows:,} rows. Always answering {name} gets {baseline:.1%}."
    if not is_better:
        return [f"Not clearly better than always answering {name}.", comparison], "bad"
    if (gap_closed := (score - baseline) / max(1 - baseline, 1e-9)) >= _GOOD_SHARE:
        return [f"Far better than always answering {name}.", comparison], "good"
    left = "most" if gap_closed < 0.5 else "many"
    return [f"Better than always answering {name}, but {left} of the mistakes remain.", comparison], "caution"


def next_step(result: dict[str, Any], model: str | None, record: Mapping[str, Any]) -> str:
    """Return the command that is most likely to help. `record` is the model's, if lengthwise trained it."""
    tried = ClassifierSettings.of(**record["choices"]).stage_names if record.get("choices") else list(STAGES)
    is_good = (
        result["beats_mean"] and not result["leans_on_length"]
        if "rmse" in result
        else _judgement(result)[1] == "good"
    )
    if result.get("unknown_labels") or (result.get("drift") or {}).get("drifted"):
        return "Next, train on rows like these too: lengthwise train TRAIN -o MODEL"
    if result["leans_on_length"] and "rmse" not in result:
        return "Next, look at the lengths of the training rows: lengthwise audit TRAIN"
    if is_good and model:
        return f"Next, use the model: lengthwise predict {shlex.quote(model)} NEW -o OUT"
    if tried == ["linear"]:
        return (
            "Next, add a stage that knows more words: lengthwise train TRAIN -o MODEL --stages "
            "linear,embeddings"
        )
    return "Next, look for wrong labels among the training rows: lengthwise check-labels TRAIN -o checked.csv"


def _panels(result: dict[str, Any]) -> list[Panel]:
    def line(curve: str, along: str) -> Line:
        xs, ys = ([100 * point[name] for point in result[curve]] for name in (along, "precision"))
        return Line("the model", xs, ys, dots=False)

    calibration = [line("calibration", "score"), Line("perfect calibration", [0, 100], [0, 100], dots=False)]
    curve = [line("precision_by_coverage", "coverage")]
    levels = {"the precision at its threshold": 100 * result["precision"]} if result.get("precision") else {}
    return [
        Panel("Calibration", "score (%)", "right answers (%)", calibration),
        Panel("Precision against coverage", "answers kept, surest first (%)", "precision (%)", curve, levels),
    ]


def _caption(result: dict[str, Any]) -> str:
    if result["calibration"] is None:
        return "Calibration and coverage need scores. To see them, evaluate the model and not a column."
    answer = "each predicted label" if "micro_f1" in result else "each row's best label"
    return (
        f"An answer is {answer}, before any is withheld. A line under the diagonal means that such answers "
        "are right less often than their score says. Where there are few answers, it is noisy."
    )


def _matrix(result: dict[str, Any]) -> Matrix:
    classes = result["classes"]
    counts = Counter({(pair["label"], pair["predicted"]): pair["rows"] for pair in result["confusions"]})
    names: list[Any] = list(classes) if len(classes) <= MANY_CLASSES else _confused_together(classes, counts)
    rows = [*names, None] if any(label is None for label, _ in counts) else names
    columns = [*names, None] if any(predicted is None for _, predicted in counts) else names
    counts.update({(name, name): round(classes[name]["recall"] * classes[name]["rows"]) for name in names})
    mistakes = [count for (label, predicted), count in counts.items() if label != predicted]
    max_mistakes = max((pair["rows"] for pair in result["confusions"] if all(pair.values())), default=0)
    max_mistakes = max_mistakes or max(mistakes, default=1)

    def cell(label: str | None, predicted: str | None) -> Cell | None:
        if not (count := counts[label, predicted]):
            return None
        if label is not None and label == predicted:
            return Cell(count, is_right=True, strength=classes[label]["recall"])
        return Cell(count, is_right=False, strength=min(count / max_mistakes, 1))

    return Matrix(
        rows=[name or "(no label)" for name in rows],
        columns=[name or "(no label)" for name in columns],
        cells=[[cell(label, predicted) for predicted in columns] for label in rows],
        note=_matrix_note(result, len(names)),
    )


def _matrix_note(result: dict[str, Any], shown: int) -> str:
    sentences = ["A row is a true label and a column a prediction. Blue is right, and orange is wrong."]
    if "micro_f1" in result:
        sentences.append(
            "An orange cell counts the rows in which that label was missed and that prediction was wrong. "
            "Where only one of the two happened, the other side is (no label)."
        )
    if (classes := len(result["classes"])) > MANY_CLASSES:
        sentences.append("Labels that are confused stand together, the most confused first. Scroll for more.")
    if shown < classes:
        sentences.append(f"These are the first {shown} of {classes:,} labels. The JSON has every pair.")
    return " ".join(sentences)


def _confused_together(classes: dict[str, Any], counts: Counter[tuple[Any, Any]]) -> list[str]:
    """Order the classes so that most mistakes lie near the diagonal."""
    between: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (label, predicted), rows in counts.items():
        if label is not None and predicted is not None:
            between[label][predicted] += rows
            between[predicted][label] += rows
    remaining = sorted(classes, key=lambda name: -between[name].total())
    ordered: list[str] = []
    while remaining and len(ordered) < _MAX_MATRIX_CLASSES:
        affinity = sum((between[name] for name in ordered[-_NEIGHBOURS:]), Counter[str]())
        ordered.append(max(remaining, key=affinity.__getitem__))  # ties go to the most confused class
        remaining.remove(ordered[-1])
    return ordered

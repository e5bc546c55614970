"""The page of `evaluate --report`."""

from collections import Counter, defaultdict
from typing import Any

from lengthwise.classification.evaluation.metrics import score_warnings
from lengthwise.classification.reports.evaluation import MANY_CLASSES, class_table, evaluation_lines
from lengthwise.reports.page import Cell, Matrix, Page
from lengthwise.reports.plots import Line, Panel

_MAX_MATRIX_CLASSES = 100
_NEIGHBOURS = 4  # the next class in the matrix is the one most confused with this many before it


def evaluation_page(result: dict[str, Any]) -> Page:
    warnings = score_warnings(result)
    return Page(
        title="Evaluation",
        verdict=[*evaluation_lines(result, with_lengths=True), *warnings],
        tone="caution" if warnings else "neutral",
        panels=_panels(result) if result["calibration"] else [],
        caption=_caption(result),
        matrix=_matrix(result),
        table=class_table(result, whole=True),
        notes=[],
    )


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

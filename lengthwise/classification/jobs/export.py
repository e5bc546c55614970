"""`export`: a classifier's folder for ONNX Runtime, checked against its source."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import chained
from lengthwise.classification.commands import Export
from lengthwise.classification.inference import ModelOutputs, classifying_steps
from lengthwise.classification.reports.model_card import write_export_card
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.corpus.workspace import locked, target_path
from lengthwise.engines.base import MODEL_BATCH_ROWS, is_ray_dataset
from lengthwise.jobs.model_output import draft_of
from lengthwise.jobs.run import Run
from lengthwise.networks.model_folder import finalise_folder
from lengthwise.networks.tokenizer_files import write_tokenizer
from lengthwise.reports.result import Result

_MIN_AGREEMENT = 0.99
_EQUAL_SHARE = (
    0.1  # of the predictions' standard deviation, within which a regressor's answers count as equal
)


def run(options: Export, run: Run) -> Result:
    progress, target = run.progress, target_path(options.output)
    progress.step("Loading the model")
    source = ClassifierSpec.load(options.model)
    if source.folder.record.get("exported"):
        raise UsageError(f"{options.model} is exported already. Give the folder that it was made from.")
    rows = None if options.data is None else _rows(run, source)
    expected = rows and _probabilities(source, *rows, progress, "Classifying with the source model")

    with locked(target), draft_of(target, "classifier", options.overwrite) as draft:
        progress.step("Writing the int8 model")
        size, check = _write(source, draft), None
        if rows is not None:
            actual = _probabilities(ClassifierSpec.load(str(draft)), *rows, progress, "Checking the export")
            check = _compared(source, expected, actual)

    summary = [f"Exported to {options.output} ({size / 1e6:,.0f} MB)"]
    if check is None:
        progress.warn(
            "The export's answers were not checked. To check them, name a file of real rows after MODEL."
        )
    else:
        summary.append(
            f"{check['agreement']:.1%} of its answers equal the source's, on {check['rows']:,} rows"
            + (", to within a tenth of their standard deviation" if source.task.is_regression else "")
        )
        if check["agreement"] < _MIN_AGREEMENT:
            progress.warn(
                f"The exported model answers {check['different']:,} of {check['rows']:,} rows differently. "
                "Compare both with `lengthwise evaluate` before you rely on it."
            )
    return Result({"output": str(target), "bytes": size, "check": check}, summary=summary)


def _rows(run: Run, spec: ClassifierSpec) -> tuple[pa.Table, Columns]:
    if is_ray_dataset(run.options.data):
        raise UsageError(
            "export checks a few rows in this process. Give a file or a table, not a Ray dataset."
        )
    given, columns = run.texts_for(spec.folder.record)
    if not (given.corpus and given.corpus.rows):
        raise UsageError("There are no rows to check the export on.")
    return given.corpus.head(given.corpus.rows), columns


def _probabilities(
    spec: ClassifierSpec, table: pa.Table, columns: Columns, progress: Progress, progress_label: str
) -> np.ndarray:
    progress.step(progress_label, len(table))
    classify = chained(classifying_steps(spec, columns, half=False), None)
    batches = []
    for start in range(0, len(table), MODEL_BATCH_ROWS):
        batches.append(ModelOutputs.of(classify(table.slice(start, MODEL_BATCH_ROWS))).probabilities)
        progress.advance(len(batches[-1]))
    if np.isnan(whole := np.concatenate(batches)).all():
        raise UsageError("The rows to check the export on hold no text.")
    return whole[~np.isnan(whole[:, 0])]


def _compared(spec: ClassifierSpec, expected: Any, actual: np.ndarray) -> dict[str, Any]:
    is_equal = spec.task.is_right(*map(spec.decision.predictions, (expected, actual)))
    if spec.task.is_regression:
        is_equal = np.abs(expected - actual)[:, 0] <= _EQUAL_SHARE * expected.std() + 1e-9
    different = int((~is_equal).sum())
    return {
        "rows": len(actual),
        "different": different,
        "agreement": 1 - different / len(actual),
        "mean_score_difference": float(np.abs(expected - actual).max(axis=1).mean()),
    }


def _write(spec: ClassifierSpec, folder: Path) -> int:
    """Write the exported model, and return its size in bytes."""
    write_tokenizer(spec.length_tokenizer(), folder)
    inherited = {name: value for name, value in spec.folder.record.items() if "version" not in name}
    record = (
        inherited | spec.save(folder, exported=True) | {"exported": {"weights": spec.identity()["weights"]}}
    )
    write_export_card(folder, record)
    finalise_folder(folder, "classifier", record)
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

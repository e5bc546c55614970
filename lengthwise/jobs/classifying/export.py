"""`export`: a classifier's folder for ONNX Runtime, checked against its source."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import chained
from lengthwise.actors.classifying import stored_probabilities
from lengthwise.core.columns import Columns
from lengthwise.core.commands import Export
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import is_uri, remove_folder
from lengthwise.core.progress import Progress
from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.core.stored import RECORD_FILE, write_record
from lengthwise.corpus.workspace import beside, commit, locked, target_path
from lengthwise.engines.base import MODEL_BATCH_ROWS, is_ray_dataset
from lengthwise.jobs.classifying.predict import classifying_steps
from lengthwise.jobs.common.guard import check_output
from lengthwise.jobs.common.run import Run
from lengthwise.methods.classifying.description import LINEAR_FILE, Description, model_record
from lengthwise.methods.classifying.exported import GRAPH_FILE, LONG_TEXT_SCORER, write_tokenizer
from lengthwise.methods.model_files import from_pretrained
from lengthwise.methods.scoring.carrying import carry_scorer
from lengthwise.reports.model_card import write_export_card
from lengthwise.reports.result import Result

_LEAST_AGREEMENT = 0.99


def run(options: Export, run: Run) -> Result:
    progress, target = run.progress, target_path(options.output)
    rows = None if options.data is None else _rows(run)
    progress.step("Loading the model")
    source = Description.load(options.model, False, None)
    if source.exported:
        raise UsageError(f"{options.model} is exported already. Give the folder that it was made from.")
    expected = rows and _probabilities(source, *rows, progress, "Classifying with the source model")

    with locked(target), tempfile.TemporaryDirectory() as scratch:
        remove_folder(draft := Path(scratch, "model") if is_uri(target) else beside(target, "draft"))
        try:
            draft.mkdir()
            progress.step("Writing the int8 model")
            size, check = _write(source, draft), None
            if rows is not None:
                exported = Description.load(str(draft), False, None)
                check = _compared(expected, _probabilities(exported, *rows, progress, "Checking the export"))
            check_output(target, "classifier", options.overwrite)
            commit(draft, target)
        finally:
            remove_folder(draft)

    summary = [f"Exported to {options.output} ({size / 1e6:,.0f} MB)"]
    if check is None:
        summary.append("Its answers were not checked. To check them, name a file of real rows after MODEL.")
    else:
        summary.append(
            f"{check['agreement']:.1%} of its answers equal the source's, on {check['rows']:,} rows"
        )
        if check["agreement"] < _LEAST_AGREEMENT:
            progress.warn(
                f"The exported model answers {check['different']:,} of {check['rows']:,} rows differently. "
                "Judge both with `lengthwise evaluate` before you rely on it."
            )
    return Result({"output": str(target), "bytes": size, "check": check}, summary=summary)


def _rows(run: Run) -> tuple[pa.Table, Columns]:
    if is_ray_dataset(run.options.data) or (given := run.open()).corpus is None:
        raise UsageError(
            "export checks a few rows in this process. Give a file or a table, not a Ray dataset."
        )
    columns = given.completed(run.named, run.progress).texts_in(given.schema)
    if not given.corpus.rows:
        raise UsageError("There are no rows to check the export on.")
    return given.corpus.head(given.corpus.rows), columns


def _probabilities(
    model: Description, table: pa.Table, columns: Columns, progress: Progress, doing: str
) -> np.ndarray:
    progress.step(doing, len(table))
    classify, found = chained(classifying_steps(model, columns, half=False), None), []
    for start in range(0, len(table), MODEL_BATCH_ROWS):
        found.append(stored_probabilities(classify(table.slice(start, MODEL_BATCH_ROWS)), columns))
        progress.advance(len(found[-1]))
    if np.isnan(whole := np.concatenate(found)).all():
        raise UsageError("The rows to check the export on hold no text.")
    return whole[~np.isnan(whole[:, 0])]


def _compared(expected: Any, found: np.ndarray) -> dict[str, Any]:
    different = int((expected.argmax(axis=1) != found.argmax(axis=1)).sum())
    return {
        "rows": len(found),
        "different": different,
        "agreement": 1 - different / len(found),
        "mean_score_difference": float(np.abs(expected - found).max(axis=1).mean()),
    }


def _write(model: Description, folder: Path) -> int:
    """Gives the folder's bytes."""
    tokenizer, exported = model.tokenizer(), dict[str, Any](weights=model.weights)
    from_pretrained("AutoTokenizer", model.model, model_max_length=tokenizer.limit).save_pretrained(folder)
    write_tokenizer(tokenizer, folder)
    if model.linear:
        model.linear.save(folder / LINEAR_FILE)
    if model.recipe:
        model.recipe.save(folder, with_scorer=True)
    if model.long_text == "shorten" and not model.linear:
        carry_scorer(ShortenSettings.of(model=model.model), folder / LONG_TEXT_SCORER)
    if model.encoder:
        from lengthwise.methods.classifying.exporting import write_graph  # not before: it loads torch

        network: Any = model.network("cpu", half=False)
        write_graph(network, folder / GRAPH_FILE)
        exported["independent_labels"] = network.independent_labels

    inherited = {name: own for name, own in model_record(model.model).items() if "version" not in name}
    record = inherited | {"labels": model.labels, "exported": exported}
    write_export_card(folder, record)
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    write_record(folder / RECORD_FILE, "classifier", record | {"files": sorted([*files, RECORD_FILE])})
    return sum(path.stat().st_size for path in files.values())

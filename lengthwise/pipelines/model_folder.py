"""What turns trained weights into a model folder: tokenizer, shortener, record, card and loss curve."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lengthwise.core.errors import UsageError
from lengthwise.core.stored import read_record, write_record
from lengthwise.core.training_settings import TrainSettings
from lengthwise.corpus.workspace import check_target
from lengthwise.methods.classifying.description import RECORD_FILE
from lengthwise.methods.classifying.examples import Encoder
from lengthwise.methods.lengths.measuring import SavedSplit
from lengthwise.methods.model_files import from_pretrained
from lengthwise.methods.recipe import Recipe
from lengthwise.pipelines.labelled import LabelledRows
from lengthwise.reports.model_card import CARD_FILE, CURVE_FILE, write_model_card


def check_model_target(target: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    def holds_only_our_files(folder: Path) -> bool:
        if not (folder / RECORD_FILE).is_file():
            return False
        return {path.name for path in folder.iterdir()} <= set(
            read_record(folder / RECORD_FILE, "classifier")["files"]
        )

    if target.is_file():
        raise UsageError(f"{target} is a file, and a model is a folder. Choose another output.")
    check_target(target, inputs, overwrite, holds_only_our_files)


def finish_model_folder(
    folder: Path,
    rows: LabelledRows,
    settings: TrainSettings,
    encoder: Encoder,
    recipe: Recipe | None,
    split: SavedSplit | None,
    history: dict[str, Any],
) -> dict[str, Any]:
    from_pretrained("AutoTokenizer", settings.model, model_max_length=encoder.max_length).save_pretrained(
        folder
    )
    for weights in folder.glob("*.safetensors"):  # they are written for their owner alone
        shutil.copymode(folder / "config.json", weights)
    if recipe is not None:
        recipe.save(folder)
    record = {
        "labels": rows.labels,
        "integer_labels": rows.integer_labels,
        "sides": rows.sides,
        "rows": rows.rows,
        "settings": settings.stored(),
        "shortener": recipe and recipe.settings.stored(),
        "length_classifier": split and split.stored(),
        "history": history,
        "files": sorted({path.name for path in folder.iterdir()} | {RECORD_FILE, CARD_FILE, CURVE_FILE}),
    }
    write_record(folder / RECORD_FILE, "classifier", record)
    write_model_card(folder, record)
    return record

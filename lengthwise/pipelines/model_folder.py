"""What turns trained weights into a model folder: tokenizer, shortener, record, card and loss curve."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lengthwise.core.errors import UsageError
from lengthwise.core.stored import RECORD_FILE, read_record, write_record
from lengthwise.corpus.workspace import check_target
from lengthwise.methods.model_files import from_pretrained
from lengthwise.methods.recipe import Recipe
from lengthwise.reports.model_card import CARD_FILE, CURVE_FILE, write_model_card


def check_model_target(target: Path, kind: str, inputs: Sequence[Path], overwrite: bool) -> None:
    def holds_only_our_files(folder: Path) -> bool:
        if not (folder / RECORD_FILE).is_file():
            return False
        return {path.name for path in folder.iterdir()} <= set(
            read_record(folder / RECORD_FILE, kind)["files"]
        )

    if target.is_file():
        raise UsageError(f"{target} is a file, and a model is a folder. Choose another output.")
    check_target(target, inputs, overwrite, holds_only_our_files)


def finish_model_folder(
    folder: Path, kind: str, max_length: int, recipe: Recipe | None, record: dict[str, Any]
) -> None:
    tokenizer = from_pretrained("AutoTokenizer", record["settings"]["model"], model_max_length=max_length)
    tokenizer.save_pretrained(folder)
    if recipe is not None:
        recipe.save(folder)
    record = record | {
        "shortener": recipe and recipe.settings.stored(),
        "files": sorted({path.name for path in folder.iterdir()} | {RECORD_FILE, CARD_FILE, CURVE_FILE}),
    }
    write_record(folder / RECORD_FILE, kind, record)
    write_model_card(folder, kind, record)

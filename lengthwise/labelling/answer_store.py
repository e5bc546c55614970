"""The file of one teacher's answers to one prompt. A line holds a text's hash and its label, and no text."""

import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import is_uri
from lengthwise.core.stored import FORMAT_VERSIONS
from lengthwise.corpus.workspace import target_path

_FOLDER = ".lengthwise-answers"
_FORMAT = "lengthwise-answers"


def answers_folder(given: str | None, output: str | None) -> Path:
    """Return the folder for answers: the one given, one beside a local output, or else one in the cache."""
    if given is not None:
        if is_uri(given):
            raise UsageError(
                "--answers must be on a disk, since each answer is added to a file as it arrives."
            )
        return target_path(given)
    if output is not None and not is_uri(output):
        return target_path(output).parent / _FOLDER
    from huggingface_hub import cached_assets_path

    return cached_assets_path("lengthwise", "answers")


class AnswerStore:
    def __init__(self, folder: Path | None, teacher: Any) -> None:
        """`teacher` is all that decides an answer besides the text. Without a folder, nothing is kept."""
        self.path = folder and folder / f"{stable_hash(json.dumps(teacher, sort_keys=True)):016x}.jsonl"
        self.answers: dict[int, str | None] = {}  # by hash; None if the teacher gave no label
        self._lock = threading.Lock()
        if self.path and self.path.is_file():
            self._read(self.path)

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            for line in file:
                with suppress(ValueError):  # a kill may have cut it off
                    entry = json.loads(line)
                    if isinstance(entry, list):
                        self.answers.setdefault(int(entry[0], 16), entry[1])
                    elif entry["format_version"] > FORMAT_VERSIONS["answers"]:
                        break
            else:
                return
        raise UsageError(f"{path} was written by a newer lengthwise. Upgrade lengthwise to open it.")

    def open(self) -> None:
        """Make sure that answers can be kept, before any is paid for."""
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            header = {"format": _FORMAT, "format_version": FORMAT_VERSIONS["answers"]}
            self._append("\n" if self.path.is_file() else json.dumps(header) + "\n")

    def add(self, hashes: Sequence[int], labels: Sequence[str | None]) -> None:
        self._append(
            "".join(
                json.dumps([f"{key:016x}", label]) + "\n" for key, label in zip(hashes, labels, strict=True)
            )
        )

    def _append(self, lines: str) -> None:
        if self.path:
            with self._lock, self.path.open("ab", buffering=0) as file:
                file.write(lines.encode())

"""A model's folder: its record, and its files, which are checked against their digests when it is opened."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lengthwise.core.errors import UsageError
from lengthwise.core.locations import is_uri
from lengthwise.core.settings import anchor_folder
from lengthwise.core.stored import RECORD_FILE, read_record, write_record
from lengthwise.networks.model_files import find_file, on_disk, opening

CARD_FILE = "README.md"

_CARD_TAG, _CONFIG_MARK = "\ntags:\n- lengthwise\n", "needs_lengthwise_record"
_ONLY_OURS = ("linear.safetensors", "shortener.json", "lengthwise-tokenizer.json")
_NOT_READ = {
    ".pt",
    ".pth",
    ".h5",
    ".msgpack",
    ".ot",
    ".onnx",
}  # optimisers' states, and other libraries' weights


@dataclass(frozen=True)
class ModelFolder:
    name: str  # a folder, a URI or a name on the Hub
    record: dict[str, Any]  # empty for a model that was trained elsewhere
    revision: str | None = None  # the commit, for one of ours on the Hub

    @classmethod
    def open(cls, name: str, kind: str) -> Self:
        name = anchor_folder(name)
        if (record_path := find_file(name, RECORD_FILE)) is None:
            _refuse_if_ours(name)
            return cls(name, {})
        revision = None if _is_folder(name) else record_path.parent.name
        folder = cls(name, read_record(record_path, kind, verify=True), revision)
        folder._check_files()
        return folder

    @property
    def source(self) -> str:
        """Return the local folder or Hub name for transformers to load, downloading the files first if
        needed.
        """
        if self.revision is None:
            return on_disk(self.name)
        from huggingface_hub import snapshot_download

        with opening(self.name):
            return snapshot_download(self.name, revision=self.revision, allow_patterns=self.files)

    def path(self, file: str) -> Path:
        return Path(self.source, file)

    @property
    def files(self) -> list[str]:
        """Return the names of the model's files.

        The list is empty for a Hub model that lengthwise did not train.
        """
        if self.record:
            return self.record.get("files", [])
        if not _is_folder(self.name):
            return []
        paths = Path(self.source).iterdir()
        return [path.name for path in paths if path.is_file() and path.suffix not in _NOT_READ]

    def copy_to(self, target: Path) -> None:
        source = Path(self.source)
        for file in self.files:
            if (source / file).is_file():  # the card may have been removed
                (target / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / file, target / file)

    def _check_files(self) -> None:
        if any(Path(file).is_absolute() or ".." in Path(file).parts for file in self.files):
            raise UsageError(f"The {RECORD_FILE} of {self.name} names files outside its folder.")
        source, digests = Path(self.source), self.record.get("digests", {})
        for file in filter(_affects_predictions, self.files):
            if not (source / file).is_file():
                raise UsageError(f"The model {self.name} lacks its file {file}. Copy the whole folder again.")
            if file in digests and _digest(source / file) != digests[file]:
                raise UsageError(
                    f"The file {file} of the model {self.name} is damaged, or was changed after training. "
                    "Copy the whole folder again. To rename labels, use --label-map."
                )


def finalise_folder(folder: Path, kind: str, record: dict[str, Any]) -> None:
    """Write the record of a folder whose other files are complete."""
    if (config := folder / "config.json").is_file():
        marked = json.loads(config.read_text(encoding="utf-8")) | {_CONFIG_MARK: True}
        config.write_text(json.dumps(marked, indent=2) + "\n", encoding="utf-8")
    files = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    digests = {file: _digest(folder / file) for file in files if _affects_predictions(file)}
    contents = {"files": sorted({*files, RECORD_FILE}), "digests": digests}
    write_record(folder / RECORD_FILE, kind, record | contents, with_checksum=True)
    for weights in folder.rglob("*.safetensors"):  # safetensors lets only their owner read them
        shutil.copymode(folder / RECORD_FILE, weights)


def _is_folder(name: str) -> bool:
    return is_uri(name) or Path(name).is_dir()


def _affects_predictions(file: str) -> bool:
    """Return whether a file can affect predictions.

    Users may edit the model card and leave out its pictures.
    """
    return file not in (CARD_FILE, RECORD_FILE) and not file.endswith(".png")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _refuse_if_ours(name: str) -> None:
    """Raise an error for a lengthwise model that has lost its record.

    It would load as a plain transformer and predict differently.
    """

    def holds(file: str, words: str) -> bool:
        return (path := find_file(name, file)) is not None and words.encode() in path.read_bytes()

    has_our_files = _is_folder(name) and any(find_file(name, file) for file in _ONLY_OURS)
    if has_our_files or holds("config.json", _CONFIG_MARK) or holds(CARD_FILE, _CARD_TAG):
        raise UsageError(
            f"{name} was written by lengthwise, but its {RECORD_FILE} is missing, without which it would "
            "predict differently. Copy or upload the whole folder again. (If you have trained it further "
            f"elsewhere, give a folder of its weights and tokenizer alone, and take {_CONFIG_MARK} out of "
            "config.json.)"
        )

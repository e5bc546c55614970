"""Versioned JSON records: manifests, saved settings and results."""

import hashlib
import json
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from lengthwise.core.errors import UsageError
from lengthwise.core.locations import write_whole
from lengthwise.core.upgrades import upgraded

# Raise a version only together with a way to read the old one in `upgrades`, and a test that opens it.
FORMAT_VERSIONS = {
    "output": 1,
    "shortener": 3,
    "classifier": 4,
    "generator": 2,
    "training-run": 2,
    "comparison": 1,
    "rating-key": 1,
    "answers": 1,
}

RECORD_FILE = "lengthwise.json"  # in a model's folder

_CHECKSUM = "checksum"

SHORTENER_RECORD_FILE = "shortener.json"
GUIDE_FILE = "guide.safetensors"
FULL_MODEL_FILE = "guide-for-new-rows.safetensors"
FITTED_ROWS_FILE = "guide-fitted-rows.safetensors"
SHORTENER_FILES = {SHORTENER_RECORD_FILE, GUIDE_FILE, FULL_MODEL_FILE, FITTED_ROWS_FILE}


def package_version() -> str:
    try:
        return version("lengthwise")
    except PackageNotFoundError:
        return "unknown"


def write_record(path: Path, kind: str, content: dict[str, Any], with_checksum: bool = False) -> None:
    """Write a JSON record atomically, with its format and version."""
    header = {
        "format": f"lengthwise-{kind}",
        "format_version": FORMAT_VERSIONS[kind],
        "lengthwise_version": package_version(),
    }
    record = header | content
    if with_checksum:
        record[_CHECKSUM] = _checksum(json.loads(json.dumps(record)))
    write_whole(path, json.dumps(record, indent=2, ensure_ascii=False) + "\n")


def _checksum(record: dict[str, Any]) -> str:
    """Hash a record's content.

    Spacing and line endings are ignored, since git or an editor may change them.
    """
    content = {name: value for name, value in record.items() if name != _CHECKSUM}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_record(path: Path, kind: str, verify: bool = False) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} can't be read: {error}") from error
    if not isinstance(record, dict) or record.get("format") != f"lengthwise-{kind}":
        raise UsageError(f"{path} is not a lengthwise {kind} record.")
    if record["format_version"] > FORMAT_VERSIONS[kind]:
        raise UsageError(
            f"{path} has format version {record['format_version']}, written by a newer lengthwise. "
            "Upgrade lengthwise to open it."
        )
    if verify and _CHECKSUM in record and record[_CHECKSUM] != _checksum(record):
        raise UsageError(
            f"{path} is damaged, or was changed after training. Copy the whole folder again. "
            "To rename labels, use --label-map."
        )
    return upgraded(kind, record)


def differences(old: Any, new: Any, name: str = "") -> list[str]:
    """Describe the differences between two JSON values, one phrase for each."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in old | new for line in differences(old.get(key), new.get(key), key)]
    if old == new:
        return []
    return ["the input changed" if name == "fingerprint" else f"{name} was {old!r} and is now {new!r}"]


def rating_key(sheet: Path) -> Path:
    return sheet.with_suffix(".key.json")

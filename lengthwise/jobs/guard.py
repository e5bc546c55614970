"""Protecting users' files from being overwritten.

A command's options tell which paths it reads and writes.
"""

import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import combinations, permutations
from pathlib import Path
from typing import Any

from fsspec.utils import glob_translate

from lengthwise.core.errors import UsageError
from lengthwise.core.locations import children, files_within, is_uri, location
from lengthwise.core.settings import OutputKind, Settings, usage_of
from lengthwise.core.stored import (
    RECORD_FILE,
    SHORTENER_FILES,
    SHORTENER_RECORD_FILE,
    rating_key,
    read_record,
)
from lengthwise.corpus.file_writing import COMPRESSION_BY_ENDING, WRITTEN_ENDINGS
from lengthwise.corpus.hub import hub_name
from lengthwise.corpus.input_files import is_data, would_be_read
from lengthwise.corpus.workspace import MANIFEST, beside, check_target, target_path
from lengthwise.corpus.writer import SIDECAR_ENDING, Output

_FILE_ENDINGS = (*WRITTEN_ENDINGS, *COMPRESSION_BY_ENDING)
_NO_PART_OF_A_MODEL = (*_FILE_ENDINGS, ".html", SIDECAR_ENDING, ".key.json")


class Guard:
    """Checks that no output of a job would destroy an input.

    Create it before the job reads or writes anything.
    """

    def __init__(self, options: Settings) -> None:
        self.inputs: list[Path] = []
        self.data: list[Path] = []  # data inputs, whose files each run lists again
        self.outputs: list[Path] = []
        written = []
        for name, field in options.offered().items():
            usage, given = usage_of(field), getattr(options, name)
            if usage.writes and given is not None:
                written.append((given, usage.writes))
            each = given if usage.repeats and isinstance(given, list | tuple) else [given]
            for path in filter(None, map(_named_path, each)) if usage.reads else ():
                self.inputs += _model_files(path) if usage.reads == "model" else [path]
                if usage.reads == "data":
                    self.data.append(path)
        targets = [(target_path(name), kind) for name, kind in written]
        for (first, _), (second, _) in combinations(targets, 2):
            if first == second:
                raise UsageError(f"Two outputs are both {first}. Give each its own name.")
        for (outer, outer_kind), (inner, _) in permutations(targets, 2):
            if outer_kind == "rows" and _within(inner, outer):
                raise UsageError(f"The output {inner} lies within the output {outer}. Choose one beside it.")
        for target, kind in targets:
            self.add_output(target, is_folder=kind != "report" and target.suffix.lower() not in _FILE_ENDINGS)
            for companion in _companions(target, kind):
                self.add_output(companion)
        for name, kind in written:
            check_output(name, kind, getattr(options, "overwrite", False))

    def protect(self, inputs: Iterable[Path]) -> None:
        """Add inputs that are known only once they are opened, such as the files of a folder."""
        self.inputs += (more := list(inputs))
        _keep_apart(self.outputs, more)

    def add_output(self, target: Path, is_folder: bool = False) -> None:
        self.outputs.append(target := target_path(target))
        _keep_apart([target], self.inputs)
        self.refuse_if_read_again(target, is_folder)

    def refuse_if_read_again(self, target: Path, is_folder: bool = False) -> None:
        for source in self.data:
            if _a_rerun_reads(source, target, is_folder):
                raise UsageError(
                    f"{target} lies within the input {source}, and a rerun would read it as rows. "
                    "Choose an output elsewhere."
                )


def check_output(name: str | Path, kind: OutputKind, overwrite: bool) -> None:
    """Raise an error if the output exists and may not be replaced.

    A folder is replaced only if this kind of job wrote everything in it.
    """
    target = target_path(name)
    if kind == "rows":
        Output(str(name), overwrite)
    elif kind in ("report", "rating-sheet"):
        if kind == "rating-sheet" and target.suffix.lower() != ".xlsx":
            raise UsageError(f"A rating sheet is a workbook. End {name} in .xlsx.")
        for path in [target, rating_key(target)] if kind == "rating-sheet" else [target]:
            check_target(path, overwrite, lambda folder: False)
    elif target.is_file():
        raise UsageError(f"{target} is a file, and a {kind} is a folder. Choose another output.")
    else:
        if kind == "comparison" and is_uri(target):
            raise UsageError(
                f"A comparison is written to a disk that every node shares, not to a URI: {target}"
            )
        # An earlier comparison is no obstacle: it is continued.
        check_target(target, overwrite or kind == "comparison", _OWNED[kind])


def holds_only_a_model(kind: str, folder: Path) -> bool:
    if not (folder / RECORD_FILE).is_file():
        return False
    return files_within(folder) <= set(read_record(folder / RECORD_FILE, kind)["files"])


_OWNED: dict[str, Callable[[Path], bool]] = {
    "classifier": partial(holds_only_a_model, "classifier"),
    "generator": partial(holds_only_a_model, "generator"),
    "shortener": lambda folder: files_within(folder) <= SHORTENER_FILES,
    "comparison": lambda folder: (
        (folder / MANIFEST).is_file() and bool(read_record(folder / MANIFEST, "comparison"))
    ),
}


def _named_path(given: Any) -> Path | None:
    name = given._spec.settings.model if hasattr(type(given), "_from_spec") else given  # of a Shortener
    return target_path(hub_name(str(name)) or name) if isinstance(name, str | Path) and name else None


def _model_files(folder: Path, depth: int = 2) -> list[Path]:
    """List a model's files, and those of the models that its records name. A Hub name has none here."""
    if not folder.is_dir():
        return []
    found = [
        folder,
        *(file for file in children(folder) if not file.name.lower().endswith(_NO_PART_OF_A_MODEL)),
    ]
    found = [path for path in found if path is folder or path.is_file()]
    for file, key in ((SHORTENER_RECORD_FILE, "settings"), (RECORD_FILE, "length_classifier")):
        with suppress(OSError, ValueError, TypeError, KeyError):  # whoever opens the model reports that
            named = json.loads((folder / file).read_text(encoding="utf-8"))[key]["model"]
            found += _model_files(location(named), depth - 1) if depth else []
    return found


def _companions(target: Path, kind: OutputKind) -> list[Path]:
    """Return the other paths that writing `target` uses, such as its lock and its record."""
    records = {"rows": [target.with_name(target.name + SIDECAR_ENDING)], "rating-sheet": [rating_key(target)]}
    return records.get(kind, []) + [
        beside(target, purpose) for purpose in ("unfinished", "lock", "replaced", "draft", "publishing")
    ]


def _keep_apart(outputs: list[Path], inputs: list[Path]) -> None:
    """Raise an error if an existing output is an input, links to one or contains one."""
    existing = [target for target in outputs if is_uri(target) or target.exists()]
    for path in inputs if existing else ():
        real = target_path(path)
        for target in existing:
            linked = not (is_uri(target) or is_uri(real)) and real.exists() and real.samefile(target)
            if linked or _within(real, target) is not None or _within(location(path), target) is not None:
                raise UsageError(
                    f"Writing to {target} would destroy the input {path}. Choose another output."
                )


def _within(path: Path, folder: Path) -> list[str] | None:
    """Return the components of `path` relative to `folder`, or None if it is outside the folder."""
    inner, outer = (str(side).replace(os.sep, "/").rstrip("/") + "/" for side in (path, folder))
    return inner.removeprefix(outer).split("/")[:-1] if inner.startswith(outer) else None


def _a_rerun_reads(source: Path, target: Path, is_folder: bool) -> bool:
    if names := _within(target, source):
        return would_be_read(source, names, is_folder)
    file = target / "part-00000000.parquet" if is_folder else target
    matches = re.match(glob_translate(str(source)), str(file)) and str(file) != str(source)
    return bool(matches) and is_data(target) and not source.exists()

"""Finding the files of an input from its path, pattern or dataset name."""

import glob
from collections import defaultdict
from pathlib import Path

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import children, is_uri, location
from lengthwise.core.prefetch import in_threads
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.corpus.formats import COMPRESSED_ENDINGS, TEXT, format_by_name, open_file
from lengthwise.corpus.hub import (
    HubDataset,
    chosen_split,
    hub_name,
    hub_split,
    is_saved_dataset,
    split_in,
    with_owner,
)
from lengthwise.corpus.json_files import JsonFile
from lengthwise.corpus.plain_text import DocumentFolder, LinesFile
from lengthwise.corpus.table_file import TableFile
from lengthwise.corpus.text_files import TextFile
from lengthwise.corpus.writer import BAD_ROWS_ENDING, SIDECAR_ENDING, refuse_unfinished

_UNLABELLED_FOLDERS = {"unsup", "unlabeled", "unlabelled"}
_BY_PATH = "give the path of its folder or files"
_SHORTENER_ENDING = ".shortener"  # of the folder that `shorten` saves beside its output
_NOT_DATA = ("readme", "license", "licence", "dataset_info")


def find_files(source: str, settings: ReadSettings) -> tuple[Path, list[TableFile]]:
    if name := hub_name(source):
        dataset = HubDataset(
            name, settings.changed(split=split) if (split := hub_split(source)) else settings
        )
        return dataset.path, [dataset]
    path = location(source)
    if path.is_dir():
        return path, _in_folder(path, settings)
    if path.exists():
        if not (is_uri(path) or path.is_file()):
            raise UsageError(
                f"{source} is a pipe or a device, and an input is read twice. Save it to a file."
            )
        if settings.format == "documents":
            return path, [DocumentFolder(path.parent, settings.encoding, {path.name: path}, False)]
        return path, [open_file(path, settings)]
    if any(mark in source for mark in "*?["):
        files = [file for file in _matches(path) if is_data(file) and not file.is_dir()]
        if files := [file for file in files if file.parent.suffix != _SHORTENER_ENDING]:
            return path, _opened(path, files, settings)
        raise UsageError(f"No file matches {source}. Check the pattern.")
    like_dataset = source.count("/") <= 1 and not Path(source).suffix and not source.startswith(("/", "."))
    hint = (
        f" For the Hugging Face dataset of that name, write hf:{with_owner(source)}" if like_dataset else ""
    )
    raise UsageError(f"{source} does not exist. Check the path.{hint}")


def _matches(pattern: Path) -> list[Path]:
    folder = next(parent for parent in pattern.parents if not glob.has_magic(str(parent)))
    within = pattern.as_posix().removeprefix(folder.as_posix()).lstrip("/")
    return sorted(folder.glob(within), key=str)


def is_data(path: Path) -> bool:
    name = path.name.lower()
    return not (
        name.startswith((".", "_", "~$", *_NOT_DATA))
        or name.endswith((SIDECAR_ENDING, BAD_ROWS_ENDING, _SHORTENER_ENDING))
    )


def would_be_read(folder: Path, names: list[str], is_folder: bool) -> bool:
    """Return whether a new file or folder, at these names within `folder`, would change how that is read."""
    if is_saved_dataset(folder) or not all(is_data(Path(name)) for name in names):
        return False
    tables = [
        file for file in children(folder) if is_data(file) and format_by_name(file.name) not in (TEXT, None)
    ]
    if not tables:
        return is_folder or len(names) > 1 or format_by_name(names[0]) is not None
    has_splits = len({split_in(file.name) for file in tables} - {None}) > 1
    is_table = len(names) == 1 and not is_folder and format_by_name(names[0]) not in (TEXT, None)
    return is_table and (split_in(names[0]) is not None or not has_splits)


def _in_folder(folder: Path, settings: ReadSettings) -> list[TableFile]:
    refuse_unfinished(folder)
    if is_saved_dataset(folder):
        return [HubDataset(folder, settings)]
    entries = list(filter(is_data, children(folder)))
    files = [
        entry for entry in entries if (settings.format or format_by_name(entry.name)) and not entry.is_dir()
    ]
    # An archive that was unpacked where it lies has the same rows as the file beside it.
    names = {file.name for file in files}
    archives = [file for file in files if file.suffix.lower() in COMPRESSED_ENDINGS and file.stem in names]
    files = [file for file in files if file not in archives]
    folders = [entry for entry in entries if not format_by_name(entry.name) and entry.is_dir()]
    tables = [file for file in files if format_by_name(file.name) not in (TEXT, None)]
    if folders and not tables:
        splits = {split_in(entry.name) or "": entry for entry in folders}
        if "" not in splits and len(splits) == len(folders):
            return _in_folder(splits[chosen_split(list(splits), settings, folder, _BY_PATH)], settings)
        return [_class_folders(folder, folders, settings)]
    if not files:
        raise UsageError(
            f"The folder {folder} holds no file of a known format. Say which it is with --format."
        )
    found = _opened(folder, _of_one_split(folder, tables or files, settings), settings)
    texts = [file for file in files if tables and format_by_name(file.name) in (TEXT, None)]
    if unread := [entry.name for entry in folders + texts + archives]:
        found[0].warnings.append(f"Beside it, {listed(unread, 5)} are not read. A pattern can name them.")
    return found


def _of_one_split(folder: Path, files: list[Path], settings: ReadSettings) -> list[Path]:
    by_split = defaultdict(list)
    for file in files:
        by_split[split_in(file.name)].append(file)
    splits = [split for split in by_split if split is not None]
    return by_split[chosen_split(splits, settings, folder, _BY_PATH)] if len(splits) > 1 else files


def _opened(where: Path, files: list[Path], settings: ReadSettings) -> list[TableFile]:
    if settings.format == "documents":
        root = where if where.is_dir() else next(up for up in where.parents if up.is_dir())
        named = {str(file).removeprefix(str(root)).lstrip("/"): file for file in files}
        return [DocumentFolder(root, settings.encoding, named, labelled=False)]
    opened = list(in_threads(lambda file: open_file(file, settings), files))
    # Spark writes empty parts. A table's would lack the columns of the others.
    if not all(isinstance(file, JsonFile) or type(file) is LinesFile for file in opened):
        opened = [file for file in opened if not _is_empty(file)] or opened
    plain = [file for file in opened if isinstance(file, LinesFile)] if settings.format is None else []
    if len(plain) > 1 and any(file.format == "lines" and len(file.source.sample()) > 1 for file in plain):
        raise UsageError(
            f"Is each file of {where} one text, or each line? Say --format documents or --format lines."
        )
    return opened


def _is_empty(file: TableFile) -> bool:
    return file.source.is_blank if isinstance(file, TextFile) else not file.stamp()[0]


def _class_folders(folder: Path, subfolders: list[Path], settings: ReadSettings) -> DocumentFolder:
    unlabelled = [subfolder for subfolder in subfolders if subfolder.name.lower() in _UNLABELLED_FOLDERS]
    classes = [subfolder for subfolder in subfolders if subfolder not in unlabelled]
    files = {
        f"{label.name}/{file.name}": file for label in classes for file in children(label) if is_data(file)
    }
    others = (
        name for name, file in files.items() if format_by_name(name) not in (TEXT, None) or file.is_dir()
    )
    if (other := next(others, None)) or not files:
        suffixes = Path(other or "").suffixes or [".parquet"]
        ending = "".join(suffixes[-2 if suffixes[-1].lower() in COMPRESSED_ENDINGS else -1 :])
        raise UsageError(
            f"The subfolders of {folder} are not classes of text files{f' (see {other})' if other else ''}. "
            f"Name a subfolder, or the files with a pattern such as '{folder.name}/**/*{ending}'."
        )
    documents = DocumentFolder(folder, settings.encoding, files, labelled=True)
    documents.warnings += [
        f"Its subfolder {other.name} is not a class, and is not read." for other in unlabelled
    ]
    return documents

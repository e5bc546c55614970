"""A shortener as the files that `save` writes, which is what its pickle holds."""

import shutil
from dataclasses import replace
from pathlib import Path

from lengthwise.core.scratch import scratch_folder
from lengthwise.networks.tokenizer_files import read_tokenizer, write_tokenizer
from lengthwise.shortening.spec import SCORER_FOLDER, ShortenerSpec


def as_files(spec: ShortenerSpec) -> dict[str, bytes]:
    """Return the contents of the shortener's saved files, by relative path.

    The tokenizer and any bundled scorer are included, since their folders may be gone when it is unpickled.
    """
    with scratch_folder() as folder:
        spec.save(folder)
        write_tokenizer(spec.tokenizer, folder)
        if spec.carried and Path(spec.carried).is_dir():
            shutil.copytree(spec.carried, folder / SCORER_FOLDER)
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def from_files(files: dict[str, bytes], folder: Path) -> ShortenerSpec:
    """Write the files into an empty folder, which must last as long as a bundled scorer is used."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    spec = ShortenerSpec.load(folder, tokenizer=read_tokenizer(str(folder)))
    scorer = folder / SCORER_FOLDER
    return replace(spec, carried=str(scorer)) if scorer.is_dir() else spec

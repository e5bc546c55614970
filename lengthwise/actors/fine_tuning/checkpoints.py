"""A training run's checkpoints, which either engine continues."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lengthwise.core.locations import children, copy_folder, is_uri, remove_folder, write_whole
from lengthwise.core.scratch import scratch_folder
from lengthwise.core.upgrades import old_checkpoint

STATE_FILE, HISTORY_FILE, MODEL_FOLDER = "state.pt", "history.json", "model"

_RUN, _LATEST = "run", "latest"


def last_checkpoint(workspace: Path) -> Path | None:
    run = workspace / _RUN
    if (run / _LATEST).is_file():
        return run / (run / _LATEST).read_text(encoding="utf-8")
    return old_checkpoint(run)


@contextmanager
def new_checkpoint(workspace: Path) -> Iterator[Path]:
    """Yield a local folder to write a checkpoint into.

    Once the folder is complete, the file `latest` names it, and older checkpoints are deleted.
    """
    folder = workspace / _RUN / f"checkpoint_{uuid.uuid4().hex}"
    if is_uri(folder):
        with scratch_folder() as draft:
            yield draft
            copy_folder(draft, folder)
    else:
        folder.mkdir(parents=True)
        yield folder
    write_whole(folder.with_name(_LATEST), folder.name)
    for other in children(folder.parent):
        if other.name.startswith("checkpoint_") and other.name != folder.name and other.is_dir():
            remove_folder(other)

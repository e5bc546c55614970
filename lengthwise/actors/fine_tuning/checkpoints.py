"""A training run's checkpoints, which either engine continues."""

import json
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lengthwise.core.locations import children, copy_folder, is_uri, remove_folder, write_whole

STATE_FILE, HISTORY_FILE, MODEL_FOLDER = "state.pt", "history.json", "model"

_RUN, _LATEST = "run", "latest"


def last_checkpoint(workspace: Path) -> Path | None:
    run = workspace / _RUN
    if (run / _LATEST).is_file():
        return run / (run / _LATEST).read_text(encoding="utf-8")
    if (snapshot := run / "checkpoint_manager_snapshot.json").is_file():  # format version 1
        latest = json.loads(snapshot.read_text(encoding="utf-8"))["latest_checkpoint_result"]
        return latest and run / latest["checkpoint_dir_name"]
    return None


@contextmanager
def new_checkpoint(workspace: Path) -> Iterator[Path]:
    """A folder on disk to fill. It counts once it is whole and named in `latest`, and then the others go."""
    folder = workspace / _RUN / f"checkpoint_{uuid.uuid4().hex}"
    if is_uri(folder):
        with tempfile.TemporaryDirectory() as draft:
            yield Path(draft)
            copy_folder(Path(draft), folder)
    else:
        folder.mkdir(parents=True)
        yield folder
    write_whole(folder.with_name(_LATEST), folder.name)
    for other in children(folder.parent):
        if other.name.startswith("checkpoint_") and other.name != folder.name and other.is_dir():
            remove_folder(other)

"""Building a trained model's folder, so that it appears whole and an interrupted run can continue."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lengthwise.actors.fine_tuning.checkpoints import MODEL_FOLDER, last_checkpoint
from lengthwise.core.locations import is_uri, remove_folder
from lengthwise.core.scratch import scratch_folder
from lengthwise.core.settings import OutputKind
from lengthwise.core.upgrades import split_version_of
from lengthwise.corpus.workspace import MANIFEST, beside, commit, locked, workspace_for
from lengthwise.jobs.guard import check_output
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import MAX_VALIDATION_ROWS, Holdout
from lengthwise.networks.settings import TrainSettings


def holdout_for(settings: TrainSettings, workspace: Path, overwrite: bool) -> Holdout:
    """Return how to hold out validation rows.

    An interrupted run in `workspace` keeps the split that it began with.
    """
    version = split_version_of(workspace / MANIFEST, overwrite)
    is_default = "validation_share" not in settings.model_fields_set
    if version == 2:  # that release could not tell a given share from an equal default
        is_default = settings.validation_share == type(settings).model_fields["validation_share"].default
    return Holdout(settings.validation_share, MAX_VALIDATION_ROWS if is_default else None, version)


@contextmanager
def draft_of(target: Path, kind: OutputKind, overwrite: bool, draft: Path | None = None) -> Iterator[Path]:
    """Yield an empty local folder, which is moved to `target` if the block succeeds."""
    with scratch_folder() as scratch:
        if is_uri(target):
            draft = scratch / MODEL_FOLDER
        remove_folder(draft := draft or beside(target, "draft"))
        try:
            draft.mkdir()
            yield draft
            check_output(target, kind, overwrite)
            commit(draft, target)
        finally:
            remove_folder(draft)


@contextmanager
def training_workspace(run: Run, target: Path, identity: dict[str, Any]) -> Iterator[Path]:
    """Lock the target, and yield the folder for checkpoints.

    An interrupted run of the same job is resumed from it.
    """
    with (
        locked(target),
        workspace_for(target, "training-run", identity, run.options.overwrite, _has_checkpoint) as workspace,
    ):
        yield workspace


def _has_checkpoint(workspace: Path) -> bool:
    return last_checkpoint(workspace) is not None

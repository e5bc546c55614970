"""A comparison's folder: what it was run on, its finished runs, and its reports."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray.data

from lengthwise.actors.cached_rows import store
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import is_uri
from lengthwise.core.progress import Progress
from lengthwise.core.stored import differences, read_record, write_record
from lengthwise.corpus.workspace import MANIFEST, check_target, locked
from lengthwise.pipelines.stages import Step, tables
from lengthwise.reports.page import Page

_OURS = {MANIFEST, "cache", "runs", "classifier", "results.json", "plot.png", "report.html"}


def check_comparison_target(target: Path, inputs: Sequence[Path]) -> None:
    """An earlier comparison is no obstacle: it is continued."""
    if is_uri(target):
        raise UsageError(f"A comparison is written to a disk that every node shares, not to a URI: {target}")
    if target.is_file():
        raise UsageError(f"{target} is a file, and a comparison is a folder. Choose another output.")
    check_target(target, inputs, True, lambda folder: (folder / MANIFEST).is_file())
    if (target / MANIFEST).is_file():
        read_record(target / MANIFEST, "comparison")


@dataclass(frozen=True)
class ComparisonFolder:
    path: Path

    def cached(
        self,
        name: str,
        doing: str,
        rows: int | None,
        progress: Progress,
        run: Callable[[Step], ray.data.Dataset],
    ) -> Path:
        """A folder of rows, made unless it is there. `run` puts the given step last in its pipeline."""
        folder = self.path / "cache" / name
        if not folder.is_dir():
            draft = folder.with_name(f".{name}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            progress.step(doing, rows)
            for receipts in tables(run(Step.ready(partial(store, draft)))):
                progress.advance(sum(receipts["rows"].to_pylist()))
            draft.rename(folder)
        return folder

    def publish(self, results: dict[str, Any], page: Page) -> dict[str, Any]:
        write_record(self.path / "results.json", "comparison", results)
        (self.path / "plot.png").write_bytes(page.plot)
        (self.path / "report.html").write_text(page.html(), encoding="utf-8")
        return results | {"output": str(self.path)}


@contextmanager
def comparison_folder(target: Path, job: dict[str, Any], overwrite: bool) -> Iterator[ComparisonFolder]:
    with locked(target):
        check_comparison_target(target, [])
        manifest = target / MANIFEST
        changes = differences(read_record(manifest, "comparison")["job"], job) if manifest.exists() else []
        has_results = any(target.glob("runs/*.json")) or any(
            (target / n).exists() for n in ("results.json", "classifier")
        )
        if changes and has_results and not overwrite:
            raise UsageError(
                f"The comparison in {target} differs from this one: {'; '.join(changes)}. "
                "Choose another output, or replace it with --overwrite."
            )
        if changes or overwrite:
            for path in (target / name for name in _OURS - {MANIFEST}):
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        (target / "runs").mkdir(parents=True, exist_ok=True)
        write_record(manifest, "comparison", {"job": job})
        yield ComparisonFolder(target)

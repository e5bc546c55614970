"""A comparison's folder: what it was run on, its finished runs, and its reports.

People share it, so it holds no text.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lengthwise.compare.stored_rows import store
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import remove_folder
from lengthwise.core.settings import OutputKind
from lengthwise.core.stored import RECORD_FILE, differences, read_record, write_record
from lengthwise.core.upgrades import clear_old_comparison, upgraded_job
from lengthwise.corpus.workspace import MANIFEST, beside, locked, target_path
from lengthwise.engines.base import Rows
from lengthwise.jobs.guard import check_output, holds_only_a_model
from lengthwise.jobs.model_output import holdout_for
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import Holdout
from lengthwise.networks.settings import TrainSettings
from lengthwise.reports.page import Page
from lengthwise.reports.result import Result

_REPORTS = ("results.json", "plot.png", "report.html")
_RUN_OR_SUMMARY = re.compile(r".+-[0-9a-f]{8}-seed\d+\.json|\w+-[0-9a-f]{16}\.json")
_GENERATED = re.compile(r"[0-9a-f]{16}\.json|generator-[0-9a-f]{16}|\.generator-[0-9a-f]{16}\.unfinished")


@dataclass(frozen=True)
class ComparisonFolder:
    path: Path
    run: Run

    @property
    def classifier(self) -> Path:
        return self.path / "classifier"

    @property
    def generated(self) -> Path:
        """Generators, and the batches of texts that they wrote.

        Both can repeat passages of the training rows.
        """
        return beside(self.path, "generated")

    @property
    def stored_rows(self) -> Path:
        """It lasts as long as the command."""
        return beside(self.path, "unfinished")

    def store(self, name: str, progress_label: str, rows: Rows, count: int | None = None) -> Path:
        """Compute the rows, unless those of this name are stored already."""
        if not (folder := self.stored_rows / name).is_dir():
            self.run.progress.step(progress_label, count)
            store(rows, folder, self.run.progress)
        return folder

    def publish(self, results: dict[str, Any], page: Page) -> Result:
        write_record(self.path / "results.json", "comparison", results)
        (self.path / "plot.png").write_bytes(page.plot)
        (self.path / "report.html").write_text(page.html(), encoding="utf-8")
        summary = [f"Wrote results.json, plot.png and report.html to {self.run.options.output}"]
        return Result(results | {"output": str(self.path)}, page=page, summary=summary)

    def clear(self, earlier: dict[str, Any]) -> None:
        """Remove what the `earlier` job wrote, and nothing else."""
        strangers: list[Path] = []
        models: dict[Path, OutputKind] = {}
        if _trains_a_classifier(earlier) and any(self.classifier.glob("*")):
            models[self.classifier] = "classifier"
        # These are slow to make and named by all that decides them, so they go only when that is asked for.
        generated = [path for path in self.generated.glob("*") if _GENERATED.fullmatch(path.name)]
        generated = generated if self.run.options.overwrite else []
        models |= {path: "generator" for path in generated if path.name.startswith("generator")}
        for model, kind in models.items():
            if not holds_only_a_model(kind, model):
                strangers.append(model / "its other files")
        if strangers:
            raise UsageError(
                f"{strangers[0].parent} holds files that this comparison did not write. Move them, or choose "
                "another output."
            )
        runs = [file for file in self.path.glob("runs/*") if _RUN_OR_SUMMARY.fullmatch(file.name)]
        for file in (*runs, *filter(Path.is_file, generated), *(self.path / name for name in _REPORTS)):
            file.unlink(missing_ok=True)
        for folder in {*models, *filter(Path.is_dir, generated)}:
            remove_folder(folder)


def _trains_a_classifier(job: dict[str, Any]) -> bool:
    return "epochs" in job.get("classifier", {})


def comparison_holdout(run: Run, settings: TrainSettings) -> Holdout:
    return holdout_for(settings, target_path(run.options.output), run.options.overwrite)


@contextmanager
def comparison_folder(run: Run, job: dict[str, Any]) -> Iterator[ComparisonFolder]:
    target, overwrite = target_path(run.options.output), run.options.overwrite
    folder, manifest = ComparisonFolder(target, run), target / MANIFEST
    with locked(target):
        check_output(target, "comparison", overwrite)
        earlier = read_record(manifest, "comparison")["job"] if manifest.exists() else job
        changes = differences(upgraded_job(earlier, job), job)
        results = [
            *target.glob("runs/*.json"),
            *target.glob("results.json"),
            *folder.classifier.glob(RECORD_FILE),
        ]
        if changes and results and not overwrite:
            raise UsageError(
                f"The comparison in {target} differs from this one: {'; '.join(changes)}. "
                "Choose another output, or replace it with --overwrite."
            )
        if _trains_a_classifier(job) and not _trains_a_classifier(earlier) and folder.classifier.exists():
            raise UsageError(
                f"This comparison did not write {folder.classifier}. Move it, or choose another output."
            )
        clear_old_comparison(target, folder.generated)
        if changes or overwrite:
            folder.clear(earlier)
        (target / "runs").mkdir(parents=True, exist_ok=True)
        write_record(manifest, "comparison", {"job": job})
        remove_folder(folder.stored_rows)  # a killed run's
        folder.stored_rows.mkdir()
        try:
            yield folder
        finally:
            remove_folder(folder.stored_rows)

"""The output folder of a comparison: its manifest, finished runs and reports.

People share this folder, so it holds none of the input's texts.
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
        """The cache of trained generators and the texts that they generated.

        It is kept outside the comparison's folder, because both can repeat passages of the training rows.
        """
        return beside(self.path, "generated")

    @property
    def stored_rows(self) -> Path:
        """The temporary folder of cached rows, which is removed when the command ends."""
        return beside(self.path, "unfinished")

    def store(self, name: str, progress_label: str, rows: Rows, count: int | None = None) -> Path:
        """Compute and cache the rows under `name`, unless they are cached already. Return their folder."""
        if not (folder := self.stored_rows / name).is_dir():
            self.run.progress.step(progress_label, count)
            store(rows, folder, self.run.progress)
        return folder

    def publish(self, results: dict[str, Any], page: Page) -> Result:
        """Write results.json, plot.png and report.html, and return the job's result."""
        write_record(self.path / "results.json", "comparison", results)
        (self.path / "plot.png").write_bytes(page.plot)
        (self.path / "report.html").write_text(page.html(), encoding="utf-8")
        summary = [f"Wrote results.json, plot.png and report.html to {self.run.options.output}"]
        return Result(results | {"output": str(self.path)}, page=page, summary=summary)

    def clear(self, earlier: dict[str, Any]) -> None:
        """Remove what the `earlier` job wrote, and nothing else."""
        models: dict[Path, OutputKind] = {}
        if _trains_a_classifier(earlier) and any(self.classifier.glob("*")):
            models[self.classifier] = "classifier"
        # Generators and their texts are slow to make, and their names are hashes of everything that they
        # depend on. So they are never stale, and only --overwrite removes them.
        generated = [path for path in self.generated.glob("*") if _GENERATED.fullmatch(path.name)]
        generated = generated if self.run.options.overwrite else []
        models |= {path: "generator" for path in generated if path.name.startswith("generator")}
        for model, kind in models.items():
            if not holds_only_a_model(kind, model):
                raise UsageError(
                    f"{model} holds files that this comparison did not write. Move them, or choose "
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
    """Lock and open the output folder. Finished runs of the same job are kept for reuse."""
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
        remove_folder(folder.stored_rows)  # left behind if an earlier run was killed
        folder.stored_rows.mkdir()
        try:
            yield folder
        finally:
            remove_folder(folder.stored_rows)

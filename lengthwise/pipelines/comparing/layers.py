"""`compare layers`: a fixed classifier's accuracy on text filtered by each layer's attention."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

import ray.data

from lengthwise.actors.labelled_rows import TEST, only_part
from lengthwise.actors.layer_trial import LayerTrial
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import Resources, ShortenSettings
from lengthwise.core.stored import RECORD_FILE
from lengthwise.corpus.naming import Named
from lengthwise.corpus.workspace import target_path
from lengthwise.methods.classifying.description import Description
from lengthwise.methods.classifying.metrics import wilson_interval
from lengthwise.methods.model_files import from_pretrained
from lengthwise.methods.recipe import Recipe
from lengthwise.pipelines.comparing.folder import check_comparison_target, comparison_folder
from lengthwise.pipelines.labelled import LabelledRows, Source, sources_of
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.stages import Step, map_steps, tables
from lengthwise.pipelines.training import Trainee, TrainOptions, train_rows
from lengthwise.reports.comparisons import layers_page
from lengthwise.runtime.start import connect

KEEPS = (0.5,)

_BATCH_ROWS = 32  # a row takes a whole forward pass and a dozen classifications


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    keeps: Sequence[float]
    classifier: Description | Trainee

    @classmethod
    def prepare(
        cls,
        classifier: str | PathLike[str] | None,
        label_map: Mapping[str, object] | None,
        keeps: Sequence[float],
        scorer_model: str | PathLike[str] | None,
        paper: bool,
        **options: Any,
    ) -> Self:
        if not keeps:
            raise UsageError("Give at least one keep rate.")
        given = {
            "model": scorer_model,
            "paper": paper,
            "half": options.get("half"),
            "seed": options.get("seed"),
        }
        settings, *_ = [ShortenSettings.of(keep=keep, **given) for keep in keeps]
        last = from_pretrained("AutoConfig", settings.model).num_hidden_layers
        fixed = (
            Trainee.prepare(**options)
            if classifier is None
            else Description.load(str(classifier), True, label_map)
        )
        return cls(Recipe.prepare(settings.changed(layer=last)), list(dict.fromkeys(keeps)), fixed)


@with_any_input
def compare_layers(
    dataset: ray.data.Dataset,
    output: str | PathLike[str],
    *,
    test: ray.data.Dataset | None = None,
    validation: ray.data.Dataset | None = None,
    classifier: str | PathLike[str] | None = None,
    label_map: Mapping[str, object] | None = None,
    keep: Sequence[float] = KEEPS,
    scorer_model: str | PathLike[str] | None = None,
    paper: bool = False,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    **options: Unpack[TrainOptions],
) -> dict[str, Any]:
    """Write the reports into the folder `output`, and return its `results.json`.

    Without a `classifier`, one is trained on `dataset`. With one, and no `test`, it is judged on `dataset`.
    """
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    target = target_path(output)
    check_comparison_target(target, [])
    plan = Plan.prepare(classifier, label_map, keep, scorer_model, paper, **options)
    connect()
    sources = sources_of(Named(text_column, pair_column, label_column), dataset, validation, test)
    return compare_sources(sources, target, plan, resources, overwrite, SILENT)


def compare_sources(
    sources: Sequence[Source | None],
    target: Path,
    plan: Plan,
    resources: Resources,
    overwrite: bool,
    progress: Progress,
) -> dict[str, Any]:
    fixed = plan.classifier
    if isinstance(fixed, Description):
        rows = LabelledRows.gather([None, None, sources[TEST] or sources[0]], 0, progress)
    elif sources[TEST] is None:
        raise UsageError("Give --test FILE to judge on, or a trained --classifier to judge on IN.")
    else:
        rows = fixed.gather(sources, progress)
    job = {"comparison": "layers", "classifier": fixed.identity(), "fingerprint": rows.fingerprint}
    with comparison_folder(target, job, overwrite) as folder:
        if isinstance(fixed, Trainee):
            model = folder.path / "classifier"
            if not (model / RECORD_FILE).exists():
                train_rows(rows, model, fixed, None, resources, overwrite, progress)
            fixed = Description.load(str(model), True, None)
        labels = fixed.labels_matching(set(rows.counts[TEST]))
        step = Step(partial(LayerTrial, plan.recipe, plan.keeps, fixed, labels, rows.columns), has_model=True)
        test = rows.dataset.map_batches(partial(only_part, TEST), batch_size=None, batch_format="pyarrow")

        total = rows.rows["test"]
        progress.step("Filtering by each layer", total)
        right: Counter[tuple[str, float]] = Counter()
        for table in tables(map_steps(test, [step], resources, total, cpu_batch_rows=_BATCH_ROWS)):
            for entry in table.to_pylist():
                right[entry["filter"], entry["keep"]] += entry["right"]
                progress.advance(entry["rows"] if entry["filter"] == "whole" else 0)

        def judged(name: str, keep: float) -> dict[str, Any]:
            count = right[name, keep]
            return {
                "keep": keep,
                "accuracy": count / total,
                "accuracy_interval": wilson_interval(count, total),
            }

        settings = plan.recipe.settings
        results = {
            "comparison": "layers",
            "classifier": fixed.model,
            "scorer_model": settings.model,
            "paper": settings.paper,
            "rows": rows.rows,
            "whole": judged("whole", 1.0),
            "random": [judged("random", keep) for keep in plan.keeps],
            "layers": [
                {"layer": n} | judged(str(n), keep)
                for keep in plan.keeps
                for n in range(1, settings.layer + 1)
            ],
        }
        return folder.publish(results, layers_page(results))
